/* Two processes may bind one port, and only the first to listen keeps it. These are jobs of the
 * conformance suite's kind, in which a rival wins that race at every listener's first try. */
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/conformance/harness/harness.h"

static bool has_rival;
static int tries, ports_lost;

static long really_listen(int fd, int backlog)
{
    return syscall(SYS_listen, fd, backlog);
}

/* The rival keeps the port until the rank ends. */
static void lose_port_of(int fd)
{
    struct sockaddr_in address = {0};
    if (getsockname(fd, (void *)&address, &(socklen_t){sizeof address}) != 0 ||
        address.sin_family != AF_INET || tries++ % 2 == 1)
        return;
    const int rival = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(setsockopt(rival, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
    /* If this fails, another process has won the same race. */
    if (bind(rival, (const void *)&address, sizeof address) == 0)
        really_listen(rival, 1);
    ports_lost++;
}

/* Takes the place of libc's, for libfabric too. */
__attribute__((visibility("default"))) int listen(int fd, int n)
{
    if (has_rival)
        lose_port_of(fd);
    return (int)really_listen(fd, n);
}

TEST(listener_that_loses_its_port_takes_another, .ranks = 2, .settings = "port_range=23500-23599")
{
    has_rival = true;
    register_numbered();
    ok(pp_start_with(port, rank, ranks, exchange_outside, NULL));
    /* A lane of `ofi:NAME` has its own socket beside the provider's. */
    assert_true(ports_lost >= (strcmp(provider, "tcp") == 0 ? 1 : 2));
    for (int round = 1; round <= 3; round++) {
        if (rank == 0)
            pause_ms(20); /* The other goes to sleep. */
        send_numbered(port, 1 - rank, size_by_path[round - 1]);
        await(traffic->handled >= (uint64_t)round);
    }
}
