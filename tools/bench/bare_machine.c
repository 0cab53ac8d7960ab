/* What two processes can do on this machine with no messaging library at all. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "workload.h"

static int peer, connection;

/* ---- Shared memory ---- */

/* Far enough apart that the processor does not fetch one with the other. */
static struct {
    alignas(256) atomic_long value;
} * lines;

static void bounce_cache_line(long count)
{
    static long turn;
    atomic_long *mine = &lines[work.leads].value, *theirs = &lines[!work.leads].value;
    while (count-- > 0) {
        turn++;
        if (work.leads)
            atomic_store_explicit(mine, turn, memory_order_release);
        while (atomic_load_explicit(theirs, memory_order_acquire) != turn)
            continue;
        if (!work.leads)
            atomic_store_explicit(mine, turn, memory_order_release);
    }
}

/* ---- A socket on loopback ---- */

static void transfer(bool sending, size_t size)
{
    for (size_t at = 0; at < size;) {
        ssize_t moved = sending ? send(connection, work.outgoing + at, size - at, MSG_DONTWAIT)
                                : recv(connection, work.incoming + at, size - at, MSG_DONTWAIT);
        if (moved == 0)
            die("recv", "the other process has ended");
        if (moved > 0 || errno != EAGAIN)
            at += (size_t)must(moved, sending ? "send" : "recv");
    }
}

static void socket_ping_pong(long count)
{
    while (count-- > 0) {
        transfer(work.leads, work.size);
        transfer(!work.leads, work.size);
    }
}

static void socket_stream(long count)
{
    for (long window; count > 0; count -= window) {
        window = next_window(count);
        for (long i = 0; i < window; i++)
            transfer(work.leads, work.size);
        transfer(!work.leads, 1);
    }
}

static void fork_connected_pair(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = (int)must(socket(AF_INET, SOCK_STREAM, 0), "socket");
    must(bind(listener, (struct sockaddr *)&address, size), "bind");
    must(listen(listener, 1), "listen");
    must(getsockname(listener, (struct sockaddr *)&address, &size), "getsockname");
    peer = fork_pair();
    if (work.leads) {
        connection = (int)must(accept(listener, NULL, NULL), "accept");
    } else {
        connection = (int)must(socket(AF_INET, SOCK_STREAM, 0), "socket");
        must(connect(connection, (struct sockaddr *)&address, size), "connect");
    }
    must(setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "setsockopt");
}

/* ---- Cross-memory attach, on one processor ---- */

static void read_other_process(long count)
{
    /* After the fork, the buffers have the same addresses in both. */
    const struct iovec to = {work.incoming, work.size}, from = {work.outgoing, work.size};
    transfer(!work.leads, 1);
    while (work.leads && count-- > 0)
        must(process_vm_readv(peer, &to, 1, &from, 1, 0), "process_vm_readv");
    transfer(work.leads, 1);
}

int main(int argc, char **argv)
{
    static const struct workload workloads[] = {
        {"cache_line", bounce_cache_line, 2},
        {"cross_memory", read_other_process, 1},
        {"latency", socket_ping_pong, 2},
        {"stream", socket_stream, 1},
        {0},
    };
    choose_work(argc, argv, workloads);
    lines =
        mmap(NULL, 2 * sizeof *lines, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (lines == MAP_FAILED)
        die("mmap", strerror(errno));
    fork_connected_pair();
    measure();
    return join_pair();
}
