/* Makes and ends libfabric links.
 *
 * A caller connects to all of the peer's likely addresses at once, with one hello. The peer accepts
 * the first to arrive and turns the others down, so a dead address delays nothing. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/error.h"
#include "providers/ofi/leaks.h"
#include "providers/ofi/ofi.h"
#include "system/alarm.h"

/* What a rejection carries. One with nothing comes from a port where nobody listens. */
enum rejection { NOT_NOW = 1, WRONG_PLACE = 2, NO_FILES = 3 };

enum { IB_NO_LISTENER = 8 }; /* InfiniBand's "invalid service ID". */

/* An event, with room for what the peer sent along. */
union event {
    struct fi_eq_cm_entry entry;
    uint8_t bytes[sizeof(struct fi_eq_cm_entry) + 256];
};

static struct ppi_ofi_rail *rail_of(const struct ppi_ofi_link *link)
{
    return ppi_ofi_rail_of(link->link.rail);
}

static struct ppi_ofi_link *create(struct ppi_ofi_rail *rail, const struct ppi_hello *hello,
                                   size_t attempt_count)
{
    size_t size = rail->transport->link_size;
    struct ppi_ofi_link *link = ppi_allocate_apart(size + attempt_count * sizeof *link->attempts);
    if (!link)
        return NULL;
    link->attempts = (void *)((char *)link + size);
    link->link = (struct ppi_link){.rail = &rail->rail, .destination = link->destination};
    link->hello = *hello;
    link->attempt_count = link->attempts_left = attempt_count;
    for (size_t i = 0; i < attempt_count; i++)
        link->attempts[i] = (struct ppi_ofi_attempt){.link = link, .socket = -1};
    ppi_list_init(&link->contexts);
    ppi_list_init(&link->broken_node);
    return link;
}

/* Closing an endpoint also takes its events off the queue. */
static void end_attempt(struct ppi_ofi_attempt *attempt)
{
    ppi_ofi_close_claimed(attempt->endpoint, attempt->socket);
    attempt->endpoint = NULL;
    attempt->socket = -1;
}

static void claim_socket(struct ppi_ofi_attempt *attempt)
{
    if (rail_of(attempt->link)->transport->has_sockets)
        attempt->socket = ppi_ofi_claim_socket(&attempt->endpoint->fid, &attempt->path.destination);
}

static struct fid_pep *listener_of(const union event *request)
{
    return (struct fid_pep *)request->entry.fid;
}

static void reject(struct ppi_ofi_rail *rail, struct fid_pep *listener, struct fi_info *request,
                   enum rejection reason)
{
    fi_reject(listener, request->handle, &(uint8_t){(uint8_t)reason}, 1);
    rail->domain.library.freeinfo(request);
}

void ppi_ofi_close(struct ppi_link *closed)
{
    struct ppi_ofi_link *link = ppi_ofi_link_of(closed);
    struct ppi_ofi_rail *rail = rail_of(link);
    for (size_t i = 0; i < link->attempt_count; i++)
        end_attempt(&link->attempts[i]);
    if (link->request)
        reject(rail, link->listener, link->request, NOT_NOW);
    rail->transport->retire(link);
    ppi_list_remove(&link->broken_node);
    free(link);
}

void ppi_ofi_break(struct ppi_ofi_link *link, int error)
{
    if (ppi_is_listed(&link->broken_node))
        return;
    link->error = error;
    ppi_list_append(&rail_of(link)->broken, &link->broken_node);
}

static void fail_attempt(struct ppi_ofi_attempt *attempt, int error)
{
    struct ppi_ofi_link *link = attempt->link;
    if (link->endpoint) {
        ppi_ofi_break(link, error);
        return;
    }
    end_attempt(attempt);
    if (--link->attempts_left == 0)
        ppi_ofi_break(link, error);
}

static int open_endpoint(struct ppi_ofi_attempt *attempt, struct fi_info *info)
{
    struct ppi_ofi_rail *rail = rail_of(attempt->link);
    struct fid_ep *endpoint;
    int result = fi_endpoint(rail->domain.handle, info, &endpoint, attempt);
    if (result != 0)
        return result;
    attempt->endpoint = endpoint;
    result = fi_ep_bind(endpoint, &rail->events->fid, 0);
    return result == 0 ? rail->transport->equip(attempt->link, endpoint) : result;
}

static void add_destination(struct ppi_ofi_link *link, const struct ppi_ofi_attempt *attempt)
{
    size_t used = strlen(link->destination);
    snprintf(link->destination + used, sizeof link->destination - used, "%s%s", used ? " or " : "",
             ppi_endpoint_text(&attempt->path.destination).text);
}

static void begin_attempt(struct ppi_ofi_attempt *attempt)
{
    struct ppi_ofi_link *link = attempt->link;
    struct ppi_request request = {.hello = link->hello};
    struct fi_info *info =
        ppi_proof_make(&rail_of(link)->token, &link->hello, PPI_CALLER, &request.proof)
            ? ppi_ofi_info_for(rail_of(link), &attempt->path)
            : NULL;
    int result = info ? open_endpoint(attempt, info) : -FI_ENOMEM;
    if (result == 0)
        result =
            fi_connect(attempt->endpoint, &attempt->path.destination, &request, sizeof request);
    rail_of(link)->domain.library.freeinfo(info);
    link->was_refused |= result == -FI_ECONNREFUSED;
    link->we_lack_files |= result == -FI_EMFILE;
    if (result == 0)
        claim_socket(attempt);
    else
        fail_attempt(attempt, result);
}

void ppi_ofi_begin_attempts(struct ppi_ofi_link *link)
{
    for (size_t i = 0; i < link->attempt_count; i++)
        begin_attempt(&link->attempts[i]);
}

pp_status ppi_ofi_connect(struct ppi_ofi_rail *rail, const struct ppi_ofi_path *paths, size_t count,
                          const struct ppi_hello *hello, struct ppi_link **made)
{
    struct ppi_ofi_link *link = create(rail, hello, count);
    if (!link)
        return ppi_out_of_memory("a link");
    link->is_caller = true;
    for (size_t i = 0; i < count; i++) {
        link->attempts[i].path = paths[i];
        add_destination(link, &link->attempts[i]);
    }
    rail->transport->dial(link);
    *made = &link->link;
    return PP_OK;
}

void ppi_ofi_accept(struct ppi_link *accepted)
{
    struct ppi_ofi_link *link = ppi_ofi_link_of(accepted);
    struct ppi_ofi_attempt *attempt = &link->attempts[0];
    struct ppi_proof proof;
    int result = ppi_proof_make(&rail_of(link)->token, &link->hello, PPI_ANSWERER, &proof)
                     ? open_endpoint(attempt, link->request)
                     : -FI_ENOMEM;
    if (result == 0) {
        result = fi_accept(attempt->endpoint, &proof, sizeof proof);
        /* After a failure tcp frees the request only when it is rejected, which closing does. On
         * verbs it belongs to the endpoint by now. */
        if (result == 0 || !rail_of(link)->transport->has_sockets) {
            rail_of(link)->domain.library.freeinfo(link->request);
            link->request = NULL;
        }
    }
    if (result == 0)
        claim_socket(attempt);
    else
        fail_attempt(attempt, result);
}

/* A stranger is turned away here, before it can send a frame or touch memory. */
static struct ppi_ofi_link *take_request(struct ppi_ofi_rail *rail, const union event *event,
                                         size_t data_size)
{
    struct ppi_request request = {0};
    if (data_size >= sizeof request)
        memcpy(&request, event->entry.data, sizeof request);
    if (request.hello.target != rail->rank || request.hello.lane != rail->lane ||
        !ppi_proof_holds(&rail->token, &request.hello, PPI_CALLER, &request.proof)) {
        reject(rail, listener_of(event), event->entry.info, WRONG_PLACE);
        return NULL;
    }
    if (rail->spare_fd < 0)
        rail->spare_fd = ppi_eventfd();
    struct ppi_ofi_link *link = rail->spare_fd < 0 ? NULL : create(rail, &request.hello, 1);
    if (!link) {
        reject(rail, listener_of(event), event->entry.info,
               rail->spare_fd < 0 ? NO_FILES : NOT_NOW);
        return NULL;
    }
    link->request = event->entry.info;
    link->listener = listener_of(event);
    memcpy(&link->attempts[0].path.destination, link->request->dest_addr,
           ppi_min(link->request->dest_addrlen, sizeof(union ppi_endpoint)));
    add_destination(link, &link->attempts[0]);
    return link;
}

static struct ppi_ofi_link *take_connected(const union event *event, size_t data_size)
{
    struct ppi_ofi_attempt *attempt = event->entry.fid->context;
    struct ppi_ofi_link *link = attempt->link;
    struct ppi_proof proof = {0};
    if (data_size >= sizeof proof)
        memcpy(&proof, event->entry.data, sizeof proof);
    if (link->is_caller &&
        !ppi_proof_holds(&rail_of(link)->token, &link->hello, PPI_ANSWERER, &proof)) {
        link->was_refused = true;
        fail_attempt(attempt, FI_EACCES);
        return NULL;
    }
    for (size_t i = 0; i < link->attempt_count; i++)
        if (&link->attempts[i] != attempt)
            end_attempt(&link->attempts[i]);
    link->endpoint = attempt->endpoint;
    link->destination[0] = '\0';
    add_destination(link, attempt);
    return link;
}

static void take_error(struct ppi_ofi_rail *rail)
{
    uint8_t data[256] = {0};
    struct fi_eq_err_entry entry = {.err_data = data, .err_data_size = sizeof data};
    if (fi_eq_readerr(rail->events, &entry, 0) < 0 || !entry.fid ||
        entry.fid->fclass != FI_CLASS_EP)
        return;
    struct ppi_ofi_attempt *attempt = entry.fid->context;
    /* Verbs also refuses for a peer that closed a link before it was up, but with another reason,
     * which libfabric negates. */
    bool was_abandoned =
        data[0] == 0 && entry.prov_errno < 0 && entry.prov_errno != -IB_NO_LISTENER;
    bool is_absent = entry.err == FI_ECONNREFUSED && data[0] != NOT_NOW && !was_abandoned;
    attempt->link->was_refused |= is_absent;
    attempt->link->peer_lacks_files |= data[0] == NO_FILES;
    attempt->link->was_declined |= data[0] == NOT_NOW;
    /* An address that nothing leads to says nothing either way. */
    attempt->link->may_be_there |=
        !is_absent && entry.err != FI_EHOSTUNREACH && entry.err != FI_ENETUNREACH;
    fail_attempt(attempt, entry.err);
}

static enum ppi_change_kind describe_break(const struct ppi_ofi_link *link)
{
    const struct ppi_ofi_rail *rail = rail_of(link);
    if (link->endpoint) {
        ppi_set_error("%s: %s", link->destination,
                      ppi_ofi_error_text(&rail->domain, link->error).text);
        return PPI_LINK_DOWN;
    }
    if (link->we_lack_files) {
        ppi_set_error("this rank cannot connect to it: %s", ppi_errno_text(EMFILE).text);
    } else if (link->peer_lacks_files) {
        ppi_set_error(PPI_PEER_HAS_NO_FILES);
    } else if (link->was_refused && !link->may_be_there) {
        ppi_set_error(PPI_PEER_IS_NOT_LISTENING, link->destination);
    } else {
        ppi_set_error("%s: %s", link->destination,
                      ppi_ofi_error_text(&rail->domain, link->error).text);
        return link->was_declined ? PPI_LINK_DECLINED : PPI_LINK_DOWN;
    }
    return PPI_LINK_GONE;
}

/* The provider accepts sockets in here, and only errno shows that it could not. */
static ssize_t read_event(struct ppi_ofi_rail *rail, uint32_t *kind, union event *event)
{
    ppi_ofi_excuse_leaks();
    ssize_t size = fi_eq_read(rail->events, kind, event, sizeof *event, 0);
    ppi_ofi_mind_leaks();
    if (errno == EMFILE && !ppi_descriptors_raise(errno) && rail->spare_fd >= 0) {
        close(rail->spare_fd);
        rail->spare_fd = -1;
    }
    return size;
}

bool ppi_ofi_next_change(struct ppi_rail *base, struct ppi_change *change)
{
    struct ppi_ofi_rail *rail = ppi_ofi_rail_of(base);
    struct ppi_ofi_link *link = NULL;
    while (!link && ppi_list_is_empty(&rail->broken)) {
        union event event;
        uint32_t kind;
        ssize_t size = read_event(rail, &kind, &event);
        if (size == -FI_EAVAIL) {
            take_error(rail);
        } else if (size < (ssize_t)sizeof event.entry) {
            return false;
        } else if (kind == FI_CONNREQ) {
            change->kind = PPI_LINK_REQUESTED;
            link = take_request(rail, &event, (size_t)size - sizeof event.entry);
        } else if (kind == FI_CONNECTED) {
            change->kind = PPI_LINK_UP;
            link = take_connected(&event, (size_t)size - sizeof event.entry);
        } else if (kind == FI_SHUTDOWN) {
            fail_attempt(event.entry.fid->context, FI_ECONNRESET);
        }
    }
    if (!link) {
        link = PPI_OWNER(rail->broken.next, struct ppi_ofi_link, broken_node);
        change->kind = describe_break(link);
    }
    change->link = &link->link;
    change->hello = link->hello;
    return true;
}

void ppi_ofi_drop_requests(struct ppi_ofi_rail *rail)
{
    /* Several times, as one read need not get to every socket. */
    union event event;
    uint32_t kind;
    for (int quiet_reads = 0; quiet_reads < 3;) {
        if (read_event(rail, &kind, &event) < (ssize_t)sizeof event.entry)
            quiet_reads++;
        else if (kind == FI_CONNREQ)
            reject(rail, listener_of(&event), event.entry.info, WRONG_PLACE);
    }
}
