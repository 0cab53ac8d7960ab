/* Closes a link, and with it the whole endpoint if a transfer must be cancelled. */
#include <stdlib.h>

#include "providers/ofi/common/descriptors.h"
#include "providers/ofi/rdm/rdm.h"

/* Whether libfabric may still access memory for this link. Any registration counts, because we
 * cannot tell which peer writes to it. So does a gap, because the missing message may hold a posted
 * receive. */
static bool may_hold_memory(const struct ppi_rdm_rail *rail, const struct ppi_rdm_link *link)
{
    return !ppi_list_is_empty(&link->sends) || !ppi_list_is_empty(&link->writes) ||
           (link->was_up && (!ppi_list_is_empty(&rail->registrations) || rail->cache.landings > 0 ||
                             !ppi_list_is_empty(&link->out_of_order)));
}

/* A connection that rxm has half accepted outlives the endpoint. Its connector would wait for ever,
 * because within `port_range` the next endpoint has the same name. */
static void shut_down_half_accepted(const struct ppi_rdm_rail *rail)
{
    union ppi_endpoint ours;
    memcpy(&ours, rail->endpoint_info.name, sizeof ours);
    if (rail->domain.endpoint && ppi_rdm_is(rail, "tcp;ofi_rxm"))
        ppi_ofi_shut_down_sockets_at(&ours);
}

/* Closing the endpoint is the only portable way to cancel a transfer, and it breaks every link. The
 * core makes the other links again, and retransmits. */
static void close_endpoint_and_links(struct ppi_rdm_rail *rail)
{
    shut_down_half_accepted(rail);
    ppi_rdm_close_endpoint(rail);
    PPI_EACH_BY (struct ppi_rdm_link, link, &rail->links, rail_node) {
        /* A link that is only requested has not been told the endpoint's name, so it survives. */
        if (link->state == PPI_RDM_REQUESTED)
            continue;
        ppi_rdm_end(link, PPI_LINK_DOWN, "the endpoint was closed, to stop a transfer");
        link->was_up = false;
    }
}

void ppi_rdm_close(struct ppi_link *closed)
{
    struct ppi_rdm_link *link = ppi_rdm_link_of(closed);
    struct ppi_rdm_rail *rail = ppi_rdm_rail_of(closed->rail);
    if (link->state == PPI_RDM_REQUESTED)
        ppi_channel_send_now(&link->control, PPI_NET_DECLINED, NULL, 0);
    if (may_hold_memory(rail, link))
        close_endpoint_and_links(rail);
    ppi_rdm_close_control_socket(link);
    ppi_pacer_close(&link->pacer);
    ppi_pacer_close(&link->read_pacer);
    ppi_rdm_fail_posts(link);
    ppi_list_splice(&rail->to_post, &link->out_of_order);

    if (--link->peer->link_count == 0 && rail->rail.is_service) {
        ppi_table_remove(&rail->peers, &link->peer->entry);
        free(link->peer);
    }
    ppi_table_remove(&rail->by_cookie, &link->cookie);
    ppi_list_remove(&link->rail_node);
    ppi_list_remove(&link->check_node);
    ppi_list_remove(&link->pending_node);
    ppi_list_remove(&link->changed_node);
    rail->link_count--;
    free(link);
}
