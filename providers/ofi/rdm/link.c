/* A link's states, and the changes that they report to the core. This file calls no other file of
 * the provider. */
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "providers/ofi/rdm/rdm.h"

struct ppi_rdm_link *ppi_rdm_link_new(struct ppi_rdm_rail *rail, const struct ppi_link_auth *auth,
                                      bool is_connector)
{
    const struct ppi_hello *hello = &auth->greeting.hello;
    const uint64_t key = is_connector ? (uint64_t)hello->lane << 32 | hello->target
                                      : (uint64_t)hello->source_lane << 32 | hello->source;
    struct ppi_rdm_peer *peer = ppi_table_find(&rail->peers, key);
    if (!peer)
        peer = ppi_table_add_new(&rail->peers, key, sizeof *peer);
    /* A greeting that comes a second time has the cookie of the link that it made before. */
    const bool is_new = peer && !ppi_table_find(&rail->by_cookie, auth->cookie);
    struct ppi_rdm_link *link = is_new ? ppi_alloc_aligned(sizeof *link) : NULL;
    if (!link)
        return NULL;
    *link = (struct ppi_rdm_link){
        .link = {.rail = &rail->rail, .destination = link->destination},
        .control = PPI_NO_CHANNEL,
        .peer = peer,
        .cookie.key = auth->cookie,
        .state = is_connector ? PPI_RDM_CONNECTING : PPI_RDM_REQUESTED,
        .auth = *auth,
        .is_connector = is_connector,
    };
    if (!ppi_table_add(&rail->by_cookie, &link->cookie)) {
        free(link);
        return NULL;
    }
    peer->link_count++;
    PPI_INIT_LISTS(&link->sends, &link->writes, &link->landed, &link->out_of_order,
                   &link->check_node, &link->pending_node, &link->changed_node);
    ppi_pacer_init(&link->pacer, &rail->pacers, &link->link);
    ppi_pacer_init(&link->read_pacer, &rail->pacers, &link->link);
    ppi_list_append(&rail->links, &link->rail_node);
    rail->link_count++;
    return link;
}

void ppi_rdm_report(struct ppi_rdm_link *link, enum ppi_change_kind change)
{
    link->change = change;
    ppi_list_add_once(&ppi_rdm_rail_of(link->link.rail)->changed, &link->changed_node);
}

void ppi_rdm_come_up_if_probed(struct ppi_rdm_link *link)
{
    if (link->state != PPI_RDM_PROBING || link->sent == 0 || link->expected == 0)
        return;
    link->state = PPI_RDM_UP;
    link->was_up = true;
    ppi_rdm_report(link, PPI_LINK_UP);
}

void ppi_rdm_close_control_socket(struct ppi_rdm_link *link)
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
    snprintf(link->reason, sizeof link->reason, "%.*s", (int)sizeof link->reason - 1, reason);
    ppi_rdm_close_control_socket(link);
    ppi_list_remove(&link->pending_node);
    /* The socket's close can overtake the peer's last messages, so loss_check.c reports the end
     * once those have drained. */
    if (link->state == PPI_RDM_UP && change == PPI_LINK_DOWN) {
        link->state = PPI_RDM_ENDING;
        link->quiet_checks = 0;
        ppi_list_add_once(&rail->to_check, &link->check_node);
    } else {
        link->state = PPI_RDM_ENDED;
        ppi_rdm_report(link, change);
    }
}

bool ppi_rdm_send_note(struct ppi_rdm_link *link, enum ppi_rdm_control_type type)
{
    return ppi_channel_send_now(&link->control, type, &link->sent, sizeof link->sent);
}

void ppi_rdm_fail_socket(struct ppi_rdm_link *link, int error)
{
    struct ppi_error reason;
    ppi_error_set(&reason, "%s: %s", link->destination, ppi_errno_text(error).text);
    ppi_rdm_end(link, PPI_LINK_DOWN, reason.text);
}
