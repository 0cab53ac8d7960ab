/* A link's life, and what the core is told of it. */
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "providers/ofi/common/descriptors.h"
#include "providers/ofi/rdm/rdm.h"

struct ppi_rdm_contact *ppi_rdm_contact_of(const struct ppi_rdm_link *link)
{
    const uint32_t rank =
        link->is_connector ? link->auth.greeting.hello.target : link->auth.greeting.hello.source;
    return ppi_rdm_rail_of(link->link.rail)->contacts[rank];
}

struct ppi_rdm_link *ppi_rdm_link_new(struct ppi_rdm_rail *rail, const struct ppi_link_auth *auth,
                                      bool is_connector)
{
    const struct ppi_hello *hello = &auth->greeting.hello;
    struct ppi_rdm_contact **contact =
        &rail->contacts[is_connector ? hello->target : hello->source];
    if (!*contact)
        *contact = calloc(1, sizeof **contact);
    struct ppi_rdm_link *link = *contact ? ppi_alloc_aligned(sizeof *link) : NULL;
    if (!link)
        return NULL;
    *link = (struct ppi_rdm_link){
        .link = {.rail = &rail->rail, .destination = link->destination},
        .control = PPI_NO_CHANNEL,
        .cookie =
            ppi_sign_word(&rail->auth.token, "cookie", &auth->greeting, sizeof auth->greeting),
        .state = is_connector ? PPI_RDM_CONNECTING : PPI_RDM_REQUESTED,
        .auth = *auth,
        .is_connector = is_connector,
        .next_of_contact = (*contact)->links,
    };
    (*contact)->links = link;
    PPI_INIT_LISTS(&link->sends, &link->writes, &link->landed, &link->out_of_order,
                   &link->watched_node, &link->pending_node, &link->changed_node);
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
    /* A socket's end can overtake the peer's last messages, so the audit reports it later. */
    if (link->state == PPI_RDM_UP && change == PPI_LINK_DOWN) {
        link->state = PPI_RDM_ENDING;
        link->quiet_checks = 0;
        ppi_rdm_enlist(&rail->watched, &link->watched_node);
    } else {
        link->state = PPI_RDM_ENDED;
        ppi_rdm_report(link, change);
    }
}

/* An exposure does not tell which peer may write to it. A message that never came may have taken a
 * posted receive with it. */
static bool may_hold_memory(const struct ppi_rdm_rail *rail, const struct ppi_rdm_link *link)
{
    return !ppi_list_is_empty(&link->sends) || !ppi_list_is_empty(&link->writes) ||
           (link->was_up &&
            (!ppi_list_is_empty(&rail->registrations) || !ppi_list_is_empty(&link->out_of_order)));
}

/* A connect that is half accepted outlives the endpoint. Its caller would go on waiting for it, as
 * within `port_range` the next endpoint has the same name. */
static void hang_up_on_callers(const struct ppi_rdm_rail *rail)
{
    union ppi_endpoint ours;
    memcpy(&ours, rail->endpoint_info.name, sizeof ours);
    if (rail->domain.endpoint && ppi_rdm_is(rail, "tcp;ofi_rxm"))
        ppi_ofi_hang_up_at(&ours);
}

/* The one portable way to stop a transfer. The core makes the other links again, and replays. */
static void cut_all_links(struct ppi_rdm_rail *rail)
{
    hang_up_on_callers(rail);
    ppi_rdm_close_endpoint(rail);
    PPI_EACH (struct ppi_list, node, &rail->links) {
        struct ppi_rdm_link *link = PPI_OWNER(node, struct ppi_rdm_link, rail_node);
        /* A request has not been given the endpoint's name yet. */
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
        cut_all_links(rail);
    close_control_socket(link);
    ppi_pacer_close(&link->pacer);
    ppi_rdm_fail_posts(link);
    ppi_list_splice(&rail->to_post, &link->out_of_order);

    struct ppi_rdm_link **place = &ppi_rdm_contact_of(link)->links;
    while (*place != link)
        place = &(*place)->next_of_contact;
    *place = link->next_of_contact;
    ppi_list_remove(&link->rail_node);
    ppi_list_remove(&link->watched_node);
    ppi_list_remove(&link->pending_node);
    ppi_list_remove(&link->changed_node);
    rail->link_count--;
    free(link);
}

bool ppi_rdm_next_change(struct ppi_rail *base, struct ppi_change *change)
{
    struct ppi_rdm_rail *rail = ppi_rdm_rail_of(base);
    /* Only once all are reported, so that nothing happens to a request before the core sees it. */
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
