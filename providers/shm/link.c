/* Makes and closes shm links, and reports their changes to the core. */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/units.h"
#include "providers/shm/handshake.h"
#include "system/children.h"
#include "system/descriptors.h"

enum { BATCH = 16 };

static struct ppi_shm_rail *rail_of(const struct ppi_shm_link *link)
{
    return ppi_shm_rail_of(link->link.rail);
}

/* Takes over the socket, even on failure. */
static struct ppi_shm_link *create(struct ppi_shm_rail *rail, int socket, enum ppi_shm_state state)
{
    struct ppi_shm_link *link = ppi_alloc_aligned(sizeof *link);
    if (!link || !ppi_epoll_add(rail->rail.fd, socket, link)) {
        free(link);
        close(socket);
        return NULL;
    }
    ppi_hide_from_children(socket);
    pid_t pid = ppi_shm_pid_of(socket);
    *link = (struct ppi_shm_link){
        .link = {.rail = &rail->rail, .can_read = pid > 0, .destination = "its shm socket"},
        .our_bit = rail->next_bit++ % PPI_SHM_BITS,
        .can_write = pid > 0,
        .state = state,
        .socket = socket,
        .pid = pid,
        .their_file = -1,
    };
    PPI_INIT_LISTS(&link->poll_node, &link->busy_node, &link->full_node, &link->changed_node,
                   &link->transfers);
    ppi_list_append(&rail->links, &link->node);
    return link;
}

static void free_link(struct ppi_shm_link *link)
{
    if (link->mapping)
        munmap(link->mapping, link->mapping_size);
    ppi_close_hidden(link->socket);
    ppi_list_remove(&link->node);
    free(link);
}

void ppi_shm_close(struct ppi_link *closed)
{
    struct ppi_shm_link *link = ppi_shm_link_of(closed);
    struct ppi_shm_rail *rail = rail_of(link);
    ppi_list_splice(&rail->finished, &link->transfers);
    ppi_shm_unmap_all(link);
    if (link->their_doorbell)
        munmap(link->their_doorbell, PPI_SHM_PAGE);
    ppi_discard(link->their_file);
    /* Closing the socket would not remove it from the set while a child that has not yet called
     * exec holds it too. */
    epoll_ctl(closed->rail->fd, EPOLL_CTL_DEL, link->socket, NULL);
    ppi_list_remove(&link->poll_node);
    ppi_list_remove(&link->busy_node);
    ppi_list_remove(&link->full_node);
    ppi_list_remove(&link->changed_node);
    if (link->mapping)
        ppi_shm_revoke_access(link);
    if (!link->mapping || rail->rail.is_service || ppi_shm_peer_has_left(link, 0)) {
        free_link(link);
        return;
    }
    /* The peer is still copying. Show it that the link has ended, but keep the socket, which
     * reports the peer's death. */
    shutdown(link->socket, SHUT_WR);
    ppi_list_move(&rail->lingering, &link->node);
}

void ppi_shm_await_lingering(struct ppi_rail *base)
{
    PPI_EACH_BY (struct ppi_shm_link, link, &ppi_shm_rail_of(base)->lingering, node) {
        while (!ppi_shm_peer_has_left(link, 1))
            continue;
        free_link(link);
    }
}

static void note_change(struct ppi_shm_link *link, enum ppi_shm_state state)
{
    link->state = state;
    ppi_list_move(&rail_of(link)->changed, &link->changed_node);
}

void ppi_shm_go_down(struct ppi_shm_link *link)
{
    if (link->state == PPI_SHM_DOWN)
        return;
    link->error = errno;
    if (link->error == EMFILE)
        ppi_shm_send_no_files(link->socket);
    epoll_ctl(link->link.rail->fd, EPOLL_CTL_DEL, link->socket, NULL);
    /* The ring may still have entries that the peer wrote before it ended. */
    if (link->state == PPI_SHM_UP)
        ppi_shm_activate(link);
    note_change(link, PPI_SHM_DOWN);
}

pp_status ppi_shm_connect(struct ppi_rail *base, const void *address, const struct ppi_hello *hello,
                          const void *key, struct ppi_link **made, struct ppi_error *error)
{
    struct ppi_shm_rail *rail = ppi_shm_rail_of(base);
    int socket = ppi_shm_connect_socket(address);
    if (socket < 0 && errno == ECONNREFUSED)
        return ppi_fail_with(error, PP_ERR_PEER_LOST,
                             "its process has ended, or has closed its port");
    if (socket < 0)
        return ppi_fail_with(error, errno == EMFILE ? PP_ERR_PEER_LOST : PP_ERR_PROVIDER,
                             "this rank cannot connect to it: %s", ppi_errno_text(errno).text);
    struct ppi_shm_link *link = create(rail, socket, PPI_SHM_CONNECTING);
    if (!link)
        return ppi_out_of_memory_with(error, "a link");

    link->auth = ppi_greeting_make(&rail->auth, hello, key, address, sizeof rail->name);
    /* If the listener has closed the socket, its answer or the lack of one is waiting to be read.
     */
    if (!ppi_channel_send_now(&(struct ppi_channel){.fd = socket}, PPI_GREETING_MESSAGE,
                              &link->auth.greeting, sizeof link->auth.greeting) &&
        errno != EPIPE && errno != ECONNRESET)
        ppi_shm_go_down(link);
    *made = &link->link;
    return PP_OK;
}

void ppi_shm_take_greeting(void *user, struct ppi_incoming *incoming,
                           const struct ppi_message *message)
{
    struct ppi_shm_rail *rail = user;
    struct ppi_link_auth auth;
    if (!ppi_message_is(message, PPI_GREETING_MESSAGE, &auth.greeting, sizeof auth.greeting) ||
        ppi_greeting_check(&rail->auth, &rail->rail, &auth) != 0)
        return;
    struct ppi_shm_link *link =
        create(rail, ppi_channel_take(&incoming->channel).fd, PPI_SHM_REQUESTED);
    if (!link)
        return;
    link->auth = auth;
    note_change(link, PPI_SHM_REQUESTED);
}

void ppi_shm_accept(struct ppi_link *accepted)
{
    struct ppi_shm_link *link = ppi_shm_link_of(accepted);
    link->state = PPI_SHM_ANSWERED;
    if (!ppi_shm_send_answer(link))
        ppi_shm_go_down(link);
}

static bool receive_next(struct ppi_shm_link *link)
{
    if (link->state == PPI_SHM_UP && link->link.rail->is_service)
        ppi_shm_activate(link); /* See ring_doorbell. */
    if (link->state != PPI_SHM_CONNECTING && link->state != PPI_SHM_ANSWERED)
        return ppi_shm_receive_wake_up(link);
    if (!(link->state == PPI_SHM_CONNECTING ? ppi_shm_receive_answer(link)
                                            : ppi_shm_receive_doorbell(link)))
        return false;
    link->is_up_unreported = true;
    ppi_shm_activate(link);
    note_change(link, PPI_SHM_UP);
    return true;
}

static void serve_socket(struct ppi_shm_link *link)
{
    if (receive_next(link) || errno == EAGAIN)
        return;
    if (link->link.route)
        ppi_shm_go_down(link);
    else
        ppi_shm_close(&link->link);
}

/* Describes the link's change. Returns false if the link has ended but its ring must be read
 * first. */
static bool describe(struct ppi_shm_link *link, struct ppi_change *change)
{
    *change = (struct ppi_change){.link = &link->link, .hello = link->auth.greeting.hello};
    bool was_up = ppi_is_listed(&link->poll_node);
    if (link->is_up_unreported) {
        change->kind = PPI_LINK_UP;
        link->is_up_unreported = false;
    } else if (link->state == PPI_SHM_REQUESTED) {
        change->kind = PPI_LINK_REQUESTED;
    } else if (link->error == EMFILE || link->error == EFBIG ||
               (link->error == ENOMEM && link->mapping)) {
        /* Once the rings are mapped, the peer's end may be up already, and would allow no second
         * attempt. */
        change->kind = PPI_LINK_GONE;
        ppi_error_set(&change->reason, "this rank cannot make a link to it: %s",
                      ppi_errno_text(link->error).text);
    } else if (link->error == EREMOTEIO) {
        change->kind = PPI_LINK_GONE;
        ppi_error_set(&change->reason, PPI_PEER_HAS_NO_FILES);
    } else if (!was_up) {
        change->kind = link->error == ECONNRESET ? PPI_LINK_DECLINED : PPI_LINK_DOWN;
        ppi_error_set(&change->reason, "an shm link could not be made: %s",
                      ppi_errno_text(link->error).text);
    } else if (link->error == EPROTO) {
        change->kind = PPI_LINK_GONE;
        ppi_error_set(&change->reason, "it wrote nonsense to shared memory");
    } else if (ppi_ring_is_empty(&link->reader)) {
        change->kind = PPI_LINK_GONE;
        ppi_error_set(&change->reason, "its process has ended, or has closed its port");
    } else {
        return false;
    }
    if (link->state != PPI_SHM_DOWN)
        ppi_list_remove(&link->changed_node);
    return true;
}

static bool take_change(struct ppi_shm_rail *rail, struct ppi_change *change)
{
    PPI_EACH_BY (struct ppi_shm_link, link, &rail->changed, changed_node)
        if (describe(link, change))
            return true;
    return false;
}

bool ppi_shm_next_change(struct ppi_rail *base, struct ppi_change *change)
{
    struct ppi_shm_rail *rail = ppi_shm_rail_of(base);
    if (take_change(rail, change))
        return true;
    PPI_EACH_BY (struct ppi_shm_link, link, &rail->lingering, node)
        if (ppi_shm_peer_has_left(link, 0))
            free_link(link);
    struct epoll_event events[BATCH];
    int count = epoll_wait(base->fd, events, BATCH, 0);
    bool must_serve_listener = ppi_backlog_victim(&rail->listener.backlog, false);
    for (int i = 0; i < count; i++)
        if (events[i].data.ptr == &rail->listener)
            must_serve_listener = true;
        else
            serve_socket(events[i].data.ptr);
    if (must_serve_listener) {
        ppi_listener_serve(&rail->listener);
        const uint64_t deadline = ppi_backlog_deadline(&rail->listener.backlog);
        base->deadline = deadline == PPI_NEVER ? 0 : deadline;
    }
    return take_change(rail, change);
}
