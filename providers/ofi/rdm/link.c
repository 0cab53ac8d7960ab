/* Creates, ends and closes links, and reports their changes to the core. */
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "providers/ofi/common/descriptors.h"
#include "providers/ofi/rdm/rdm.h"

struct ppi_rdm_link *ppi_rdm_link_new(struct ppi_rdm_rail *rail, const struct ppi_link_auth *auth,
                                      bool is_connector)
{
    const struct ppi_hello *hello = &auth->greeting.hello;
    struct ppi_rdm_peer **peer = &rail->peers[is_connector ? hello->target : hello->source];
    if (!*peer)
        *peer = calloc(1, sizeof **peer);
    struct ppi_rdm_link *link = *peer ? ppi_alloc_aligned(sizeof *link) : NULL;
    if (!link)
        return NULL;
    *link = (struct ppi_rdm_link){
        .link = {.rail = &rail->rail, .destination = link->destination},
        .control = PPI_NO_CHANNEL,
        .peer = *peer,
        .cookie =
            ppi_sign_word(&rail->auth.token, "cookie", &auth->greeting, sizeof auth->greeting),
        .state = is_connector ? PPI_RDM_CONNECTING : PPI_RDM_REQUESTED,
        .auth = *auth,
        .is_connector = is_connector,
        .next_of_peer = (*peer)->links,
    };
    (*peer)->links = link;
    PPI_INIT_LISTS(&link->sends, &link->writes, &link->landed, &link->out_of_order,
                   &link->check_node, &link->pending_node, &link->changed_node);
    ppi_pacer_init(&link->pacer, &rail->pacers, &link->link);
    ppi_list_append(&rail->links, &link->rail_node);
    rail->link_count++;
    return link;
}

void ppi_rdm_report(struct ppi_rdm_link *link, enum ppi_change_kind change)
{
    link->change = change;
    ppi_rdm_enlist(&ppi_rdm_rail_of(link->link.rail)->changed, &link->changed_node);
}

void ppi_rdm_come_up_if_probed(struct ppi_rdm_link *link)
{
    if (link->state != PPI_RDM_PROBING || link->sent == 0 || link->expected == 0)
        return;
    link->state = PPI_RDM_UP;
    link->was_up = true;
    ppi_rdm_report(link, PPI_LINK_UP);
}

static void close_control_socket(struct ppi_rdm_link *link)
{
    ppi_connector_free(link->connector);
    link->connector = NULL;
    ppi_channel_close(&link->control);
}

void ppi_rdm_end(struct ppi_rdm_link *link, enum ppi_change_kind change, const char *reason)
{
    struct ppi_rdm_rail *rail = ppi_rdm_rail_of(link->link.rail);
    assert(change != PPI_LINK_REQUESTED && change != PPI_LINK_UP);
    if (link->state >= PPI_RDM_ENDING)
        return;
    snprintf(link->reason, sizeof link->reason, "%s", reason);
    close_control_socket(link);
    ppi_list_remove(&link->pending_node);
    /* The socket's close can overtake the peer's last messages, so loss_check.c reports the end
     * once those have drained. */
    if (link->state == PPI_RDM_UP && change == PPI_LINK_DOWN) {
        link->state = PPI_RDM_ENDING;
        link->quiet_checks = 0;
        ppi_rdm_enlist(&rail->to_check, &link->check_node);
    } else {
        link->state = PPI_RDM_ENDED;
        ppi_rdm_report(link, change);
    }
}

/* Whether libfabric may still access memory for this link. Any registration counts, because we
 * cannot tell which peer writes to it. So does a gap, because the missing message may hold a posted
 * receive. */
static bool may_hold_memory(const struct ppi_rdm_rail *rail, const struct ppi_rdm_link *link)
{
    return !ppi_list_is_empty(&link->sends) || !ppi_list_is_empty(&link->writes) ||
           (link->was_up &&
            (!ppi_list_is_empty(&rail->registrations) || !ppi_list_is_empty(&link->out_of_order)));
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
    close_control_socket(link);
    ppi_pacer_close(&link->pacer);
    ppi_rdm_fail_posts(link);
    ppi_list_splice(&rail->to_post, &link->out_of_order);

    struct ppi_rdm_link **place = &link->peer->links;
    while (*place != link)
        place = &(*place)->next_of_peer;
    *place = link->next_of_peer;
    ppi_list_remove(&link->rail_node);
    ppi_list_remove(&link->check_node);
    ppi_list_remove(&link->pending_node);
    ppi_list_remove(&link->changed_node);
    rail->link_count--;
    free(link);
}

bool ppi_rdm_next_change(struct ppi_rail *base, struct ppi_change *change)
{
    struct ppi_rdm_rail *rail = ppi_rdm_rail_of(base);
    /* Look for new changes only when all are reported, so that a request cannot change before the
     * core has seen it. */
    if (ppi_list_is_empty(&rail->changed)) {
        ppi_rdm_serve_sockets(rail);
        ppi_rdm_check_for_loss(rail);
    }
    struct ppi_list *node = ppi_list_pop(&rail->changed);
    if (!node)
        return false;
    struct ppi_rdm_link *link = PPI_OWNER(node, struct ppi_rdm_link, changed_node);
    *change = (struct ppi_change){link->change, &link->link, .hello = link->auth.greeting.hello};
    if (link->state == PPI_RDM_ENDED)
        ppi_error_set(&change->reason, "%s", link->reason);
    return true;
}
