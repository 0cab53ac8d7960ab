/* The side sockets: listens, dials, and reads what comes on them. */
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/error.h"
#include "providers/ofi/rdm/rdm.h"
#include "system/children.h"
#include "system/clock.h"
#include "system/net/socket.h"

enum { MOST_A_LOOK = 64 };

pp_status ppi_rdm_listen(struct ppi_rdm_rail *rail)
{
    struct ppi_tcp_address *address = &rail->address.listener;
    const struct ppi_ip ip = ppi_tcp_address_choose(&rail->interfaces, address);
    rail->rail.address_size =
        offsetof(struct ppi_rdm_address, listener) + ppi_tcp_address_size(address);
    if (ppi_listen(&ip, rail->settings->port_range, &rail->listener, &address->port) != PP_OK)
        return ppi_fail(PP_ERR_PROVIDER, "%s cannot listen: %s", rail->provider, pp_last_error());
    ppi_hide_from_children(rail->listener);
    if (!ppi_rdm_watch(rail, EPOLL_CTL_ADD, rail->listener, EPOLLIN, &rail->listener))
        return ppi_fail(PP_ERR_PROVIDER, "cannot watch a socket: %s", ppi_errno_text(errno).text);
    return PP_OK;
}

/* Closes `fd` if it fails, and leaves errno set. */
static struct ppi_rdm_side *adopt(const struct ppi_rdm_rail *rail, int fd, uint32_t events,
                                  const union ppi_endpoint *address)
{
    struct ppi_rdm_side *side = calloc(1, sizeof *side);
    if (!side || !ppi_rdm_watch(rail, EPOLL_CTL_ADD, fd, events, side)) {
        free(side);
        close(fd);
        errno = ENOMEM;
        return NULL;
    }
    ppi_hide_from_children(fd);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    side->fd = fd;
    side->address = ppi_endpoint_text(address);
    return side;
}

int ppi_rdm_dial(struct ppi_rdm_link *link, const union ppi_endpoint *address)
{
    int fd = ppi_connect(address);
    if (fd < 0)
        return errno;
    struct ppi_rdm_side *side = adopt(ppi_rdm_rail_of(link->link.rail), fd, EPOLLOUT, address);
    if (!side)
        return errno;
    side->link = link;
    side->state = PPI_RDM_DIALING;
    ppi_list_append(&link->sides, &side->node);
    return 0;
}

void ppi_rdm_hang_up(struct ppi_rdm_rail *rail, struct ppi_rdm_side *side)
{
    if (!side->link)
        rail->stranger_count--;
    else if (side->link->side == side)
        side->link->side = NULL;
    /* Closing alone would not do that while a child that is being spawned has the socket too. */
    ppi_rdm_watch(rail, EPOLL_CTL_DEL, side->fd, 0, NULL);
    ppi_close_hidden(side->fd);
    ppi_list_remove(&side->node);
    free(side);
    rail->hang_ups++;
}

bool ppi_rdm_tell(struct ppi_rdm_link *link, enum ppi_rdm_note_kind kind)
{
    const struct ppi_rdm_note note = {kind, link->sent};
    ssize_t size = link->side ? send(link->side->fd, &note, sizeof note, MSG_NOSIGNAL) : -1;
    /* What follows half a note would make no sense, so let both ends find the socket closed. */
    if (size > 0 && size != sizeof note)
        shutdown(link->side->fd, SHUT_RDWR);
    return size == sizeof note;
}

static void read_notes(struct ppi_rdm_side *side)
{
    size_t count = side->got / sizeof *side->input.notes;
    for (size_t i = 0; i < count; i++)
        ppi_rdm_take_note(side->link, side->input.notes[i]);
    side->got %= sizeof *side->input.notes;
    memmove(side->input.notes, side->input.notes + count, side->got);
}

static void read_side(struct ppi_rdm_rail *rail, struct ppi_rdm_side *side)
{
    const bool is_open = side->state == PPI_RDM_OPEN;
    const size_t room = is_open ? sizeof side->input.notes : sizeof side->input.badge;
    ssize_t size = recv(side->fd, (char *)&side->input + side->got, room - side->got, 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size <= 0) {
        ppi_rdm_take_hang_up(rail, side, size == 0 ? ECONNRESET : errno);
        return;
    }
    side->got += (size_t)size;
    if (is_open) {
        read_notes(side);
    } else if (side->got == room) {
        side->got = 0;
        ppi_rdm_take_badge(rail, side);
    }
}

/* Frees a descriptor, if only to tell a caller that there is none for it. */
static bool make_room(struct ppi_rdm_rail *rail)
{
    if (ppi_descriptors_raise(errno))
        return true;
    if (errno != EMFILE && errno != ENFILE)
        return false;
    if (rail->spare_fd >= 0) {
        close(rail->spare_fd);
        rail->spare_fd = -1;
        return true;
    }
    if (rail->stranger_count == 0)
        return false;
    ppi_rdm_hang_up(rail, ppi_list_pop(&rail->strangers));
    return true;
}

static bool answer_call(struct ppi_rdm_rail *rail)
{
    union ppi_endpoint from = {0};
    int fd =
        accept4(rail->listener, &from.any, &(socklen_t){sizeof from}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return make_room(rail);
    struct ppi_rdm_side *side = adopt(rail, fd, EPOLLIN, &from);
    if (!side)
        return false;
    /* A rank of ours that is dropped here calls again. */
    if (rail->stranger_count++ == PPI_MOST_STRANGERS)
        ppi_rdm_hang_up(rail, ppi_list_pop(&rail->strangers));
    side->state = PPI_RDM_AWAITING_BADGE;
    side->deadline = ppi_clock_now() + PPI_GREETING_TIME;
    ppi_list_append(&rail->strangers, &side->node);
    read_side(rail, side);
    return true;
}

uint64_t ppi_rdm_stranger_deadline(const struct ppi_rdm_rail *rail)
{
    const struct ppi_rdm_side *oldest = ppi_list_first(&rail->strangers);
    return oldest ? oldest->deadline : PPI_NEVER;
}

/* Serving a socket may close others, whose events must then not be followed. */
void ppi_rdm_serve_sides(struct ppi_rdm_rail *rail)
{
    struct epoll_event events[MOST_A_LOOK];
    const int count = epoll_wait(rail->rail.fd, events, MOST_A_LOOK, 0);
    const uint64_t hang_ups = rail->hang_ups;
    for (int i = 0; i < count && rail->hang_ups == hang_ups; i++) {
        struct ppi_rdm_side *side = events[i].data.ptr;
        if (events[i].data.ptr == &rail->listener)
            for (int calls = 0; calls < MOST_A_LOOK && answer_call(rail);)
                calls++;
        else if (side && side->state == PPI_RDM_DIALING)
            ppi_rdm_take_dialed(side);
        else if (side)
            read_side(rail, side);
    }
    for (uint64_t due;
         (due = ppi_rdm_stranger_deadline(rail)) != PPI_NEVER && ppi_clock_now() >= due;)
        ppi_rdm_hang_up(rail, ppi_list_pop(&rail->strangers));
}
