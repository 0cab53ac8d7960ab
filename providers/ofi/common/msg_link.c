/* Makes and ends the links of connected endpoints.
 *
 * The connector races all of the peer's likely addresses at once, with one greeting. The peer
 * accepts the first greeting to arrive and declines the others, so a dead address delays nothing.
 * The core has the timers for retries, so the race needs no clock. */
#include <stdlib.h>

#include "base/error.h"
#include "base/units.h"
#include "providers/ofi/common/msg.h"
#include "system/children.h"
#include "system/stdio_descriptors.h"

static struct ppi_ofi_rail *rail_of(const struct ppi_ofi_link *link)
{
    return ppi_ofi_rail_of(link->link.rail);
}

static int open_endpoint(struct ppi_ofi_attempt *attempt, struct fi_info *info)
{
    struct ppi_ofi_rail *rail = rail_of(attempt->link);
    struct fid_ep *endpoint;
    int result = fi_endpoint(rail->domain.handle, info, &endpoint, attempt);
    if (result != 0)
        return result;
    attempt->endpoint = endpoint;
    attempt->link->has_had_endpoint = true;
    result = fi_ep_bind(endpoint, &rail->events->fid, 0);
    return result == 0 ? rail->transport->set_up_endpoint(attempt->link, endpoint) : result;
}

/* libfabric's errors have the numbers of the errnos. */
static int start_attempt(struct ppi_race *race, struct ppi_candidate *candidate)
{
    const struct ppi_ofi_link *link = PPI_OWNER(race, struct ppi_ofi_link, race);
    struct ppi_ofi_attempt *attempt = PPI_OWNER(candidate, struct ppi_ofi_attempt, candidate);
    const struct ppi_ofi_rail *rail = rail_of(link);
    const struct ppi_greeting *greeting = &link->auth.greeting;
    struct fi_info *info =
        ppi_ofi_info_for(rail, &(struct ppi_ofi_path){attempt->source, candidate->to});
    ppi_stdio_reserve();
    const int hint = ppi_descriptors_next(rail->rail.fd);
    int result = info ? open_endpoint(attempt, info) : -FI_ENOMEM;
    if (result == 0)
        result = fi_connect(attempt->endpoint, &candidate->to, greeting, sizeof *greeting);
    ppi_stdio_release();
    rail->domain.library.freeinfo(info);
    if (result == 0 && rail->transport->has_sockets)
        attempt->socket = ppi_ofi_claim_socket(&attempt->endpoint->fid, &candidate->to, hint);
    /* The peer cannot replace a link to a rank behind NAT. Keepalive stops the router from
     * forgetting an idle link, and tells this rank when the peer has given the link up. */
    if (attempt->socket >= 0 && rail->is_behind_nat)
        ppi_channel_keep_alive(&(struct ppi_channel){.fd = attempt->socket}, 2 * PPI_SECOND, 0);
    return abs(result);
}

/* Closing an endpoint also takes its events off the event queue. */
static void stop_attempt(struct ppi_candidate *candidate)
{
    struct ppi_ofi_attempt *attempt = PPI_OWNER(candidate, struct ppi_ofi_attempt, candidate);
    ppi_ofi_close_claimed(attempt->endpoint, attempt->socket);
    attempt->endpoint = NULL;
    attempt->socket = -1;
}

static struct ppi_ofi_link *create(struct ppi_ofi_rail *rail, const struct ppi_link_auth *auth,
                                   const struct ppi_ofi_path *paths, size_t count)
{
    static const struct ppi_race_ops ops = {start_attempt, stop_attempt};
    const size_t size = rail->transport->link_size;
    struct ppi_ofi_link *link = ppi_alloc_aligned(size + count * sizeof *link->attempts);
    if (!link)
        return NULL;
    link->attempts = (void *)((char *)link + size);
    link->link = (struct ppi_link){.rail = &rail->rail, .destination = link->destination};
    link->auth = *auth;
    ppi_race_init(&link->race, &ops, &ppi_race_all_at_once, 0);
    for (size_t i = 0; i < count; i++) {
        link->attempts[i] =
            (struct ppi_ofi_attempt){.link = link, .source = paths[i].source, .socket = -1};
        ppi_race_add(&link->race, &link->attempts[i].candidate, paths[i].destination);
    }
    ppi_race_list_addresses(&link->race, link->destination, sizeof link->destination);
    ppi_pacer_init(&link->writes, &rail->pacers, &link->link);
    ppi_pacer_init(&link->reads, &rail->pacers, &link->link);
    PPI_INIT_LISTS(&link->contexts, &link->broken_node, &link->connecting_node);
    rail->link_count++;
    return link;
}

void ppi_ofi_reject(struct ppi_ofi_rail *rail, struct fid_pep *listener, struct fi_info *request,
                    enum ppi_ofi_rejection reason)
{
    fi_reject(listener, request->handle, &(uint8_t){(uint8_t)reason}, 1);
    rail->domain.library.freeinfo(request);
}

/* Before libfabric 1.21, verbs never frees the connection id of a request that it rejects. Closing
 * an endpoint does free the id, and the kernel then rejects the request without our reason. */
static void decline(struct ppi_ofi_link *link)
{
    struct ppi_ofi_rail *rail = rail_of(link);
    struct fid_ep *endpoint;
    if (!rail->transport->has_sockets && !link->has_had_endpoint &&
        FI_MAJOR(rail->domain.info->fabric_attr->prov_version) < 121 &&
        fi_endpoint(rail->domain.handle, link->request, &endpoint, NULL) == 0)
        fi_close(&endpoint->fid);
    ppi_ofi_reject(rail, link->listener, link->request, PPI_OFI_DECLINED);
}

void ppi_ofi_close(struct ppi_link *closed)
{
    struct ppi_ofi_link *link = ppi_ofi_link_of(closed);
    struct ppi_ofi_rail *rail = rail_of(link);
    ppi_race_end(&link->race, NULL);
    if (link->request)
        decline(link);
    ppi_pacer_close(&link->writes);
    ppi_pacer_close(&link->reads);
    rail->transport->release_link(link);
    ppi_list_remove(&link->broken_node);
    ppi_list_remove(&link->connecting_node);
    rail->link_count--;
    free(link);
}

void ppi_ofi_break(struct ppi_ofi_link *link, int error)
{
    if (ppi_is_listed(&link->broken_node))
        return;
    link->error = error;
    ppi_list_append(&rail_of(link)->broken, &link->broken_node);
}

void ppi_ofi_fail_attempt(struct ppi_ofi_attempt *attempt, int error)
{
    struct ppi_ofi_link *link = attempt->link;
    if (!link->endpoint)
        ppi_race_fail(&link->race, &attempt->candidate, error ? abs(error) : FI_EIO, 0);
    if (link->endpoint || ppi_race_state(&link->race, 0) == PPI_RACE_LOST)
        ppi_ofi_break(link, error);
}

void ppi_ofi_begin_attempts(struct ppi_ofi_link *link)
{
    ppi_race_advance(&link->race, 0);
    if (ppi_race_state(&link->race, 0) == PPI_RACE_LOST)
        ppi_ofi_break(link, link->attempts[0].candidate.error);
}

pp_status ppi_ofi_connect(struct ppi_ofi_rail *rail, const struct ppi_ofi_path *paths, size_t count,
                          const struct ppi_link_auth *auth, struct ppi_link **made,
                          struct ppi_error *error)
{
    struct ppi_ofi_link *link = create(rail, auth, paths, count);
    if (!link)
        return ppi_out_of_memory_with(error, "a link");
    link->is_connector = true;
    ppi_list_append(&rail->connecting, &link->connecting_node);
    rail->transport->start_connecting(link);
    *made = &link->link;
    return PP_OK;
}

void ppi_ofi_accept(struct ppi_link *accepted)
{
    struct ppi_ofi_link *link = ppi_ofi_link_of(accepted);
    struct ppi_ofi_attempt *attempt = &link->attempts[0];
    assert(link->request && !link->is_connector);
    int result = open_endpoint(attempt, link->request);
    if (result == 0)
        result = fi_accept(attempt->endpoint, &link->auth.answer, sizeof link->auth.answer);
    /* After a failure the request is freed only by its rejection, when the link is closed. */
    if (result != 0) {
        ppi_ofi_fail_attempt(attempt, result);
        return;
    }
    rail_of(link)->domain.library.freeinfo(link->request);
    link->request = NULL;
}

struct ppi_ofi_link *ppi_ofi_link_for(struct ppi_ofi_rail *rail, const struct ppi_link_auth *auth,
                                      struct fid_pep *listener, struct fi_info *request, int socket)
{
    const struct ppi_ofi_path path = {.destination = ppi_ofi_source_of(request)};
    struct ppi_ofi_link *link = create(rail, auth, &path, 1);
    if (!link)
        return NULL;
    link->request = request;
    link->listener = listener;
    link->attempts[0].socket = socket;
    if (socket >= 0)
        ppi_hide_from_children(socket);
    return link;
}

void ppi_ofi_attempt_wins(const struct ppi_ofi_attempt *attempt)
{
    struct ppi_ofi_link *link = attempt->link;
    ppi_race_end(&link->race, &attempt->candidate);
    ppi_list_remove(&link->connecting_node);
    link->endpoint = attempt->endpoint;
    ppi_race_list_addresses(&link->race, link->destination, sizeof link->destination);
}
