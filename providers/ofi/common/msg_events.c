/* Turns the connection events of a rail's event queue into changes for the core. */
#include <errno.h>
#include <unistd.h>

#include "providers/ofi/common/leaks.h"
#include "providers/ofi/common/msg.h"
#include "system/alarm.h"

enum { IB_NO_LISTENER = 8 }; /* InfiniBand's "invalid service ID". */

/* An event, with room for the peer's connection data. */
union event {
    struct fi_eq_cm_entry entry;
    uint8_t bytes[sizeof(struct fi_eq_cm_entry) + 256];
};

static struct fid_pep *listener_of(const union event *request)
{
    return (struct fid_pep *)request->entry.fid;
}

static int take_socket(struct ppi_ofi_rail *rail, const union event *request)
{
    const union ppi_endpoint address = ppi_ofi_source_of(request->entry.info);
    return ppi_ofi_backlog_take(&rail->listeners, listener_of(request), &address);
}

/* A connector with no valid greeting is rejected here, before it can send a frame or touch memory.
 */
static struct ppi_ofi_link *take_request(struct ppi_ofi_rail *rail, const union event *event,
                                         size_t data_size)
{
    const int socket = take_socket(rail, event);
    struct ppi_link_auth auth = {0};
    memcpy(&auth.greeting, event->entry.data, ppi_min(data_size, sizeof auth.greeting));
    const int error = ppi_greeting_check(&rail->auth, &rail->rail, &auth);
    if (error) {
        ppi_ofi_reject(rail, listener_of(event), event->entry.info,
                       error == EAGAIN ? PPI_OFI_DECLINED : PPI_OFI_WRONG_LISTENER);
        return NULL;
    }
    if (rail->spare_fd < 0)
        rail->spare_fd = ppi_eventfd();
    struct ppi_ofi_link *link =
        rail->spare_fd < 0
            ? NULL
            : ppi_ofi_link_for(rail, &auth, listener_of(event), event->entry.info, socket);
    if (!link)
        ppi_ofi_reject(rail, listener_of(event), event->entry.info,
                       rail->spare_fd < 0 ? PPI_OFI_NO_FILES : PPI_OFI_DECLINED);
    return link;
}

static struct ppi_ofi_link *take_connected(const union event *event, size_t data_size)
{
    struct ppi_ofi_attempt *attempt = event->entry.fid->context;
    struct ppi_ofi_link *link = attempt->link;
    struct ppi_proof proof = {0};
    memcpy(&proof, event->entry.data, ppi_min(data_size, sizeof proof));
    if (link->is_connector && !ppi_proof_equal(proof, link->auth.answer)) {
        ppi_ofi_fail_attempt(attempt, EPROTO);
        return NULL;
    }
    ppi_ofi_attempt_wins(attempt);
    return link;
}

static void take_error(struct ppi_ofi_rail *rail)
{
    uint8_t data[256] = {0};
    struct fi_eq_err_entry entry = {.err_data = data, .err_data_size = sizeof data};
    if (fi_eq_readerr(rail->events, &entry, 0) < 0 || !entry.fid ||
        entry.fid->fclass != FI_CLASS_EP)
        return;
    /* Verbs also reports a refusal if the peer closed the link before it was up, which is one way
     * to decline it. That refusal has another InfiniBand reason, which libfabric negates. */
    const bool was_abandoned =
        data[0] == 0 && entry.prov_errno < 0 && entry.prov_errno != -IB_NO_LISTENER;
    int error = entry.err;
    if (error == FI_ECONNREFUSED && data[0] == PPI_OFI_NO_FILES)
        error = EREMOTEIO;
    else if (error == FI_ECONNREFUSED && (data[0] == PPI_OFI_DECLINED || was_abandoned))
        error = EAGAIN;
    ppi_ofi_fail_attempt(entry.fid->context, error);
}

static enum ppi_change_kind describe_break(const struct ppi_ofi_rail *rail,
                                           const struct ppi_ofi_link *link, struct ppi_error *error)
{
    ppi_error_set(error, "%s: %s", link->destination,
                  link->error == EAGAIN ? "it declined the link"
                                        : ppi_ofi_error_text(&rail->domain, link->error).text);
    /* The attempts that failed say nothing about a link that came up. */
    return link->endpoint ? PPI_LINK_DOWN : ppi_ofi_conclude(&link->race, link->destination, error);
}

/* Leaves errno as libfabric set it, because nothing else shows that an accept has failed. */
static ssize_t read_event(struct ppi_ofi_rail *rail, uint32_t *kind, union event *event,
                          uint64_t flags)
{
    ppi_ofi_backlog_before_progress(&rail->listeners);
    ppi_ofi_pause_leak_check();
    const ssize_t size = fi_eq_read(rail->events, kind, event, sizeof *event, flags);
    const int error = errno;
    ppi_ofi_resume_leak_check();
    ppi_ofi_backlog_after_progress(&rail->listeners);
    errno = error;
    return size;
}

/* Returns false if no descriptor can be had for the connection. */
static bool accept_connection(struct ppi_ofi_rail *rail, const struct ppi_ofi_listener *listener)
{
    union event event;
    const int hint = ppi_ofi_listener_begin_accept(listener);
    read_event(rail, &(uint32_t){0}, &event, FI_PEEK);
    const bool is_at_limit = errno == EMFILE;
    ppi_ofi_listener_end_accept(&rail->listeners, listener, hint);
    if (!is_at_limit || ppi_descriptors_raise(EMFILE))
        return true;
    if (rail->spare_fd < 0)
        return false;
    rail->spare_fd = ppi_discard(rail->spare_fd);
    return true;
}

/* Call this when the event queue is empty. Returns whether the queue must be read again. */
static bool serve_listeners(struct ppi_ofi_rail *rail)
{
    struct ppi_ofi_listeners *listeners = &rail->listeners;
    const struct ppi_ofi_listener *ready = ppi_ofi_listeners_ready(listeners);
    return ppi_ofi_backlog_evict(listeners, ready) || (ready && accept_connection(rail, ready));
}

/* When rdma_connect fails, libfabric 1.17 fails the read of the event queue, and does not say for
 * which link. Returns whether this function has broken any link. */
static bool break_connects_after(struct ppi_ofi_rail *rail, ssize_t result)
{
    if (result >= 0 || result == -FI_EAGAIN || result == -FI_EINTR || rail->transport->has_sockets)
        return false;
    PPI_EACH_BY (struct ppi_ofi_link, link, &rail->connecting, connecting_node)
        ppi_ofi_break(link, (int)result);
    return !ppi_list_is_empty(&rail->connecting);
}

bool ppi_ofi_next_change(struct ppi_rail *base, struct ppi_change *change)
{
    struct ppi_ofi_rail *rail = ppi_ofi_rail_of(base);
    struct ppi_ofi_link *link = NULL;
    /* The loop is bounded, so that a flood of connections cannot keep the lane in here. */
    int rounds_left = rail->transport->has_sockets ? PPI_RAIL_BACKLOG : 0;
    while (!link && ppi_list_is_empty(&rail->broken)) {
        union event event;
        uint32_t kind;
        ssize_t size = read_event(rail, &kind, &event, 0);
        if (size == -FI_EAVAIL) {
            take_error(rail);
        } else if (size < (ssize_t)sizeof event.entry) {
            if (!break_connects_after(rail, size) && !(rounds_left-- > 0 && serve_listeners(rail)))
                return false;
        } else if (kind == FI_CONNREQ) {
            change->kind = PPI_LINK_REQUESTED;
            link = take_request(rail, &event, (size_t)size - sizeof event.entry);
        } else if (kind == FI_CONNECTED) {
            change->kind = PPI_LINK_UP;
            link = take_connected(&event, (size_t)size - sizeof event.entry);
        } else if (kind == FI_SHUTDOWN) {
            ppi_ofi_fail_attempt(event.entry.fid->context, FI_ECONNRESET);
        }
    }
    if (!link) {
        link = PPI_OWNER(rail->broken.next, struct ppi_ofi_link, broken_node);
        change->kind = describe_break(rail, link, &change->reason);
    }
    change->link = &link->link;
    change->hello = link->auth.greeting.hello;
    return true;
}

void ppi_ofi_drop_requests(struct ppi_ofi_rail *rail)
{
    /* The queue must be empty several times, because one read need not reach every socket. */
    union event event;
    uint32_t kind;
    for (int quiet_reads = 0; quiet_reads < 3;) {
        if (read_event(rail, &kind, &event, 0) < (ssize_t)sizeof event.entry) {
            quiet_reads++;
        } else if (kind == FI_CONNREQ) {
            take_socket(rail, &event);
            ppi_ofi_reject(rail, listener_of(&event), event.entry.info, PPI_OFI_WRONG_LISTENER);
        }
    }
}
