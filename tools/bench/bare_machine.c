/* What two processes can do on this machine with no messaging library at all. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "basics.h"
#include "pair.h"
#include "workload.h"

static int peer, connection;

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
    while (iterates(&count)) {
        transfer(work.leads, work.size);
        transfer(!work.leads, work.size);
    }
}

static void socket_stream(long count)
{
    for (long window; count > 0; count -= window) {
        window = next_window(count);
        for (long i = 0; i < window; i++) {
            transfer(work.leads, work.size);
            if (!work.leads)
                use_payload();
        }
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
    peer = pair_fork();
    if (pair_leads()) {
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
    const struct iovec to = {work.incoming, work.size},
                       from = {*(char *const *)pair_swap(&work.outgoing, sizeof work.outgoing),
                               work.size};
    while (!work.leads && count-- > 0) {
        must(process_vm_readv(peer, &to, 1, &from, 1, 0), "process_vm_readv");
        use_payload();
    }
    pair_meet(0, NULL);
}

int main(void)
{
    static const struct workload workloads[] = {
        {"cache_line", pair_bounce_line, .pace = PING_PONG},
        {"cross_memory", read_other_process, ONE_AT_A_TIME, .delivers = true},
        {"cross_memory_read", read_other_process, ONE_AT_A_TIME, .delivers = true, .reads = true},
        {"latency", socket_ping_pong, PING_PONG, .delivers = true},
        {"stream", socket_stream, ONE_AT_A_TIME, .delivers = true},
        {"stream_read", socket_stream, ONE_AT_A_TIME, .delivers = true, .reads = true},
        {0},
    };
    struct utsname system;
    char version[sizeof system];
    must(uname(&system), "uname");
    snprintf(version, sizeof version, "%s %.*s", system.sysname,
             (int)strspn(system.release, "0123456789."), system.release);
    fork_connected_pair();
    serve(version, workloads, NULL);
    return pair_join();
}
