/* A connection is a pair of sockets, each with a queue of segments that are on their way to it. A
 * segment arrives after a random latency, in order, and only while the two hosts reach each other.
 */
#include "tests/sim_membership/network.h"

#include <stdlib.h>

/* As in bootstrap/tree/reconnect.c. */
#define CONNECT_TIMEOUT (500 * PPI_MILLISECOND)
#define MAX_BACKOFF (100 * PPI_MILLISECOND)

enum { MAX_SOCKETS = 1 << 15, NO_SOCKET = -1 };
/* The handshake is cut down to one round trip. FIN stands for either a FIN or a reset. */
enum { HELLO = 1, WELCOME, FIN };

struct segment {
    struct segment *next;
    uint64_t arrival;
    uint32_t type, size;
    char body[];
};

struct socket {
    struct rank *owner;
    /* An incoming socket belongs to the listener, which has yet to get a request on it. */
    enum { CLOSED, INCOMING, OPEN, TIMED_OUT } state;
    struct segment *first, *last;
    uint64_t keepalive_interval, keepalive_timeout; /* 0 with no keepalive. */
    uint64_t silent_since;                          /* 0 while the other host answers. */
};

/* Sockets 2n and 2n + 1 are the ends of one connection. A lifeline's descriptor is an index. */
static struct socket sockets[MAX_SOCKETS];
static int socket_count;
/* The keepalive that an opening lifeline is to get, by rank and lifeline. */
static uint64_t keepalives[MAX_RANKS][PPI_MAX_LIFELINES];

static struct rank *owner_of(const struct ppi_lifeline *lifeline)
{
    return (struct rank *)lifeline->tree;
}

static bool can_reach(const struct rank *one, const struct rank *other)
{
    return world.now >= world.reachable_from[one->host][other->host];
}

static bool is_connected(int fd)
{
    return can_reach(sockets[fd].owner, sockets[fd ^ 1].owner);
}

static uint64_t latency(void)
{
    return 1 + random_below(world.max_latency);
}

static void push(int from, uint32_t type, const void *body, size_t size)
{
    struct socket *to = &sockets[from ^ 1];
    if (to->state == CLOSED || to->state == TIMED_OUT)
        return;
    struct segment *segment = malloc(sizeof *segment + size);
    if (!segment)
        world_fail("out of memory");
    *segment = (struct segment){NULL, world.now + latency(), type, (uint32_t)size};
    if (size > 0)
        memcpy(segment->body, body, size);
    *(to->first ? &to->last->next : &to->first) = segment;
    to->last = segment;
    rank_wake(to->owner, segment->arrival);
}

static void discard_input(struct socket *socket)
{
    for (struct segment *next; socket->first; socket->first = next) {
        next = socket->first->next;
        free(socket->first);
    }
}

/* Returns the next segment that has arrived, which the caller frees, or NULL. */
static struct segment *pull(int fd)
{
    struct socket *socket = &sockets[fd];
    struct segment *segment = socket->first;
    if (!segment || !is_connected(fd))
        return NULL;
    if (segment->arrival > world.now) {
        rank_wake(socket->owner, segment->arrival);
        return NULL;
    }
    socket->first = segment->next;
    return segment;
}

static void close_socket(int fd)
{
    if (sockets[fd].state == OPEN || sockets[fd].state == INCOMING)
        push(fd, FIN, NULL, 0);
    sockets[fd].state = CLOSED;
    discard_input(&sockets[fd]);
}

/* Returns the descriptor of `one`. */
static int open_pair(struct rank *one, struct rank *other)
{
    if (socket_count == MAX_SOCKETS)
        world_fail("the ranks never stop making connections");
    sockets[socket_count++] = (struct socket){.owner = one, .state = OPEN};
    sockets[socket_count++] = (struct socket){.owner = other, .state = INCOMING};
    return socket_count - 2;
}

static void attach(struct ppi_lifeline *lifeline, int fd)
{
    sockets[fd].state = OPEN;
    *lifeline = (struct ppi_lifeline){.tree = (const struct ppi_tree *)sockets[fd].owner,
                                      .state = PPI_LIFELINE_UP,
                                      .rank = sockets[fd ^ 1].owner->number,
                                      .channel.fd = fd};
}

void network_begin(void)
{
    socket_count = 0;
    EACH_RANK (rank)
        for (size_t i = 0; i < PPI_MAX_LIFELINES; i++)
            rank->lifelines[i] = (struct ppi_lifeline){.tree = (const struct ppi_tree *)rank,
                                                       .channel.fd = NO_SOCKET};
}

void network_end(void)
{
    for (int fd = 0; fd < socket_count; fd++)
        discard_input(&sockets[fd]);
}

void network_connect(struct rank *one, size_t one_edge, struct rank *other, size_t other_edge)
{
    const int fd = open_pair(one, other);
    attach(&one->lifelines[one_edge], fd);
    attach(&other->lifelines[other_edge], fd ^ 1);
}

void network_close_all(struct rank *rank)
{
    for (int fd = 0; fd < socket_count; fd++)
        if (sockets[fd].owner == rank)
            close_socket(fd);
}

/* The kernel gives up on the connection, and whatever was on its way in either direction is lost.
 */
static void time_out(int fd)
{
    discard_input(&sockets[fd]);
    discard_input(&sockets[fd ^ 1]);
    push(fd, FIN, NULL, 0);
    sockets[fd].state = TIMED_OUT;
    rank_wake(sockets[fd].owner, world.now);
}

void network_reset_all(struct rank *rank)
{
    for (int fd = 0; fd < socket_count; fd++)
        if (sockets[fd].owner == rank && sockets[fd].state == OPEN)
            time_out(fd);
}

void network_tick(void)
{
    for (int fd = 0; fd < socket_count; fd++) {
        struct socket *socket = &sockets[fd];
        if (socket->state == CLOSED || socket->state == TIMED_OUT)
            continue;
        if (is_connected(fd)) {
            socket->silent_since = 0;
            if (socket->first)
                rank_wake(socket->owner, socket->first->arrival);
        } else if (socket->keepalive_timeout) {
            /* The last probe was answered up to one interval before the outage began. */
            if (!socket->silent_since)
                socket->silent_since = world.now - random_below(socket->keepalive_interval);
            if (world.now >= socket->silent_since + socket->keepalive_timeout)
                time_out(fd);
        }
    }
}

static void deliver_messages(struct rank *rank, struct ppi_lifeline *lifeline)
{
    const int fd = lifeline->channel.fd;
    if (sockets[fd].state == TIMED_OUT)
        lifeline->state = PPI_LIFELINE_BROKEN;
    for (struct segment *segment; ppi_lifeline_is_up(lifeline) && (segment = pull(fd));) {
        const struct ppi_message message = {segment->type, segment->size, segment->body};
        if (segment->type == FIN)
            lifeline->state = PPI_LIFELINE_BROKEN;
        else if (!ppi_detector_receive(rank->detector, lifeline, &message))
            world_fail("rank %d finds a message of rank %d malformed", rank->number,
                       lifeline->rank);
        free(segment);
    }
}

static void serve_incoming(struct rank *rank, int fd)
{
    for (struct segment *segment; sockets[fd].state == INCOMING && (segment = pull(fd));) {
        if (segment->type == HELLO) {
            push(fd, WELCOME, NULL, 0);
        } else {
            struct ppi_lifeline accepted;
            attach(&accepted, fd);
            if (segment->type == PPI_BOOT_JOIN)
                ppi_detector_accept(rank->detector, &accepted);
            ppi_lifeline_close(&accepted);
        }
        free(segment);
    }
}

void network_deliver(struct rank *rank)
{
    for (size_t i = 0; i < PPI_MAX_LIFELINES; i++)
        if (ppi_lifeline_is_up(&rank->lifelines[i]))
            deliver_messages(rank, &rank->lifelines[i]);
    /* The listener's end of a connection is always the odd one. */
    for (int fd = 1; fd < socket_count; fd += 2)
        if (sockets[fd].owner == rank)
            serve_incoming(rank, fd);
}

/* ---- bootstrap/tree/lifeline.h ---- */

void ppi_lifeline_close(struct ppi_lifeline *lifeline)
{
    if (lifeline->channel.fd != NO_SOCKET)
        close_socket(lifeline->channel.fd);
    lifeline->channel.fd = NO_SOCKET;
    lifeline->state = PPI_LIFELINE_CLOSED;
}

void ppi_lifeline_replace(struct ppi_lifeline *lifeline, struct ppi_lifeline *accepted)
{
    ppi_lifeline_close(lifeline);
    attach(lifeline, accepted->channel.fd);
    accepted->channel.fd = NO_SOCKET;
}

void ppi_lifeline_send(struct ppi_lifeline *lifeline, enum ppi_message_type type, const void *body,
                       size_t size)
{
    if (ppi_lifeline_is_up(lifeline) && sockets[lifeline->channel.fd].state == OPEN)
        push(lifeline->channel.fd, type, body, size);
}

void ppi_lifeline_keep_alive(struct ppi_lifeline *lifeline, uint64_t interval, uint64_t timeout)
{
    sockets[lifeline->channel.fd].keepalive_interval = interval;
    sockets[lifeline->channel.fd].keepalive_timeout = timeout;
}

bool ppi_lifeline_has_unsent_bytes(const struct ppi_lifeline *lifeline)
{
    (void)lifeline;
    return false;
}

static uint64_t *keepalive_of(const struct ppi_lifeline *lifeline)
{
    const struct rank *owner = owner_of(lifeline);
    return &keepalives[owner->number][lifeline - owner->lifelines];
}

void ppi_lifeline_open(struct ppi_lifeline *lifeline, int rank, uint64_t keepalive, uint64_t now)
{
    if (lifeline->state != PPI_LIFELINE_CLOSED)
        world_fail("rank %d opens a lifeline that is in use", owner_of(lifeline)->number);
    *keepalive_of(lifeline) = keepalive;
    lifeline->rank = rank;
    lifeline->state = PPI_LIFELINE_CONNECTING;
    lifeline->last_contact = now;
    lifeline->due = now + latency();
}

/* The answer to a SYN is due. */
static void finish_connect(struct ppi_lifeline *lifeline, uint64_t now)
{
    struct rank *owner = owner_of(lifeline), *callee = &world.ranks[lifeline->rank];
    if (!can_reach(owner, callee)) {
        lifeline->due = now + CONNECT_TIMEOUT + random_below(MAX_BACKOFF);
    } else if (callee->life != ALIVE) {
        lifeline->state = PPI_LIFELINE_REFUSED;
    } else {
        lifeline->channel.fd = open_pair(owner, callee);
        lifeline->state = PPI_LIFELINE_CONNECTED;
        lifeline->due = PPI_NEVER;
        ppi_lifeline_keep_alive(lifeline, *keepalive_of(lifeline), 2 * *keepalive_of(lifeline));
        push(lifeline->channel.fd, HELLO, NULL, 0);
    }
}

void ppi_lifeline_advance(struct ppi_lifeline *lifeline, uint64_t now)
{
    if (lifeline->state == PPI_LIFELINE_CONNECTING && now >= lifeline->due)
        finish_connect(lifeline, now);
    if (!ppi_lifeline_is_connected(lifeline))
        return;
    const int fd = lifeline->channel.fd;
    struct segment *segment = pull(fd);
    const uint32_t type = sockets[fd].state == TIMED_OUT ? FIN : segment ? segment->type : 0;
    free(segment);
    lifeline->last_contact = now;
    if (type == WELCOME) {
        push(fd, PPI_BOOT_JOIN, NULL, 0);
        lifeline->state = PPI_LIFELINE_REQUESTED;
    } else if (type == PPI_BOOT_ATTACHED) {
        lifeline->state = PPI_LIFELINE_UP;
    } else if (type == FIN) {
        ppi_lifeline_close(lifeline);
        lifeline->state = PPI_LIFELINE_CONNECTING;
        lifeline->due = now + latency() + random_below(MAX_BACKOFF);
    }
    /* More may have arrived behind that segment. */
    if (type != 0)
        rank_wake(owner_of(lifeline), world.now);
}
