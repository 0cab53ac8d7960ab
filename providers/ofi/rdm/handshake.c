/* Makes a link. The two ends exchange their proofs and the names of their endpoints on the control
 * socket, and then each sends a probe on the fabric.
 *
 * The connector races all of the peer's likely addresses at once, with one greeting. The peer
 * accepts the first greeting to arrive and declines the others, so a dead address delays nothing.
 * The core has the timers for retries, so the race needs no clock. */
#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>

#include "providers/ofi/rdm/rdm.h"

static struct ppi_rdm_rail *rail_of(const struct ppi_rdm_link *link)
{
    return ppi_rdm_rail_of(link->link.rail);
}

/* Nothing is ever removed from the address vector, because a removal cancels no operation, and some
 * providers go on using the entry. */
static bool insert_address(struct ppi_rdm_link *link)
{
    struct ppi_rdm_rail *rail = rail_of(link);
    struct ppi_rdm_peer *peer = link->peer;
    char *name = link->remote.endpoint.name;
    name[sizeof peer->name - 1] = '\0';
    if (peer->opening == rail->openings && memcmp(peer->name, name, sizeof peer->name) == 0)
        return true;
    const int result = fi_av_insert(rail->addresses, name, 1, &peer->address, 0, NULL);
    peer->opening = result == 1 ? rail->openings : 0;
    memcpy(peer->name, name, sizeof peer->name);
    if (result == 1)
        return true;
    struct ppi_error reason;
    ppi_ofi_check_with(&reason, &rail->domain, result < 0 ? result : FI_EADDRNOTAVAIL,
                       "take its address");
    ppi_rdm_end(link, PPI_LINK_GONE, reason.text);
    return false;
}

/* Returns false if it has ended the link. */
static bool begin_probing(struct ppi_rdm_link *link)
{
    struct ppi_rdm_rail *rail = rail_of(link);
    const struct ppi_epoll_target epoll = {rail->rail.fd, link};
    const int error = ppi_channel_watch(&link->control, epoll, EPOLLIN);
    if (error)
        ppi_rdm_fail_socket(link, error);
    if (error || !insert_address(link))
        return false;
    link->address = link->peer->address;
    link->needs_wake_up = link->remote.endpoint.needs_wake_up;
    link->state = PPI_RDM_PROBING;
    ppi_list_add_once(&rail->to_check, &link->check_node);
    return true;
}

/* ---- The connector's end ---- */

static int check_answer(void *user)
{
    const struct ppi_rdm_link *link = user;
    return ppi_proof_equal(link->remote.proof, link->auth.answer) ? 0 : EPROTO;
}

pp_status ppi_rdm_connect(struct ppi_rail *base, const void *address, const struct ppi_hello *hello,
                          const void *key, struct ppi_link **made, struct ppi_error *error)
{
    struct ppi_rdm_rail *rail = ppi_rdm_rail_of(base);
    const struct ppi_rdm_address *theirs = address;
    const pp_status status = ppi_rdm_open_endpoint(rail, error);
    if (status != PP_OK)
        return status;
    const struct ppi_link_auth auth =
        ppi_greeting_make(&rail->auth, hello, key, theirs, ppi_rdm_address_size(theirs));
    struct ppi_rdm_link *link = ppi_rdm_link_new(rail, &auth, true);
    if (!link)
        return ppi_out_of_memory_with(error, "a link");

    struct ppi_rdm_request request = {auth.greeting, rail->endpoint_info};
    const struct ppi_connector_config config = {
        .policy = &ppi_race_all_at_once,
        .request = {PPI_RDM_REQUEST, &request, sizeof request},
        .answer = {PPI_RDM_ANSWER, &link->remote, sizeof link->remote},
        .check_answer = check_answer,
        .user = link,
        .epoll = {base->fd, link}};
    union ppi_endpoint candidates[PPI_TCP_MOST_IPS];
    const size_t count = ppi_tcp_candidates(&rail->interfaces, &theirs->listener, candidates);
    link->connector = ppi_connector_new(&config, count, 0);
    if (!link->connector) {
        ppi_rdm_close(&link->link);
        return ppi_out_of_memory_with(error, "a link");
    }
    for (size_t i = 0; i < count; i++)
        ppi_connector_add(link->connector, candidates[i], false);
    ppi_race_list_addresses(&link->connector->race, link->destination, sizeof link->destination);
    ppi_rdm_advance_connector(link);
    *made = &link->link;
    return PP_OK;
}

void ppi_rdm_advance_connector(struct ppi_rdm_link *link)
{
    assert(link->state == PPI_RDM_CONNECTING);
    const struct ppi_race *race = &link->connector->race;
    const enum ppi_race_state state = ppi_connector_advance(link->connector, 0, &link->control);
    if (state == PPI_RACE_WON) {
        ppi_race_list_addresses(race, link->destination, sizeof link->destination);
        ppi_connector_free(link->connector);
        link->connector = NULL;
        /* The connector sends first, because a provider may make a connection of its own for it. */
        if (begin_probing(link))
            ppi_rdm_queue_probe(link);
    } else if (state == PPI_RACE_LOST || ppi_race_has_error(race, EREMOTEIO)) {
        struct ppi_error error;
        ppi_race_describe(race, &error);
        const enum ppi_change_kind change = ppi_ofi_conclude(race, link->destination, &error);
        ppi_rdm_end(link, change, error.text);
    }
}

bool ppi_rdm_host_has_answered(const struct ppi_link *base)
{
    const struct ppi_rdm_link *link = ppi_rdm_link_of(base);
    return link->connector ? ppi_race_state(&link->connector->race, 0) == PPI_RACE_CONNECTED
                           : link->control.fd >= 0;
}

/* ---- The listener's end ---- */

void ppi_rdm_take_request(void *user, struct ppi_incoming *incoming,
                          const struct ppi_message *message)
{
    struct ppi_rdm_rail *rail = user;
    struct ppi_rdm_request request;
    if (!ppi_message_is(message, PPI_RDM_REQUEST, &request, sizeof request))
        return;
    struct ppi_link_auth auth = {.greeting = request.greeting};
    const int error = ppi_greeting_check(&rail->auth, &rail->rail, &auth);
    struct ppi_rdm_link *link = error ? NULL : ppi_rdm_link_new(rail, &auth, false);
    if (!link) {
        const uint32_t type = error == EPROTO ? PPI_NET_WRONG_LISTENER : PPI_NET_DECLINED;
        ppi_channel_send_now(&incoming->channel, type, NULL, 0);
        return;
    }
    link->control = ppi_channel_take(&incoming->channel);
    link->remote.endpoint = request.endpoint;
    snprintf(link->destination, sizeof link->destination, "%s",
             ppi_endpoint_text(&incoming->from).text);
    ppi_rdm_report(link, PPI_LINK_REQUESTED);
}

void ppi_rdm_accept(struct ppi_link *accepted)
{
    struct ppi_rdm_link *link = ppi_rdm_link_of(accepted);
    struct ppi_rdm_rail *rail = rail_of(link);
    assert(link->state == PPI_RDM_REQUESTED);
    struct ppi_error reason;
    if (ppi_rdm_open_endpoint(rail, &reason) != PP_OK) {
        ppi_rdm_end(link, PPI_LINK_GONE, reason.text);
        return;
    }
    const struct ppi_rdm_answer answer = {link->auth.answer, rail->endpoint_info};
    if (begin_probing(link) &&
        !ppi_channel_send_now(&link->control, PPI_RDM_ANSWER, &answer, sizeof answer))
        ppi_rdm_fail_socket(link, errno);
}
