/* Connections that break under a living peer, and peers that end without closing. */
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "harness/harness.h"

/* The library's own sockets are close-on-exec, which tells libfabric's apart. */
static int reset_connections(void)
{
    int count = 0;
    for (int fd = STDERR_FILENO + 1; fd < 256; fd++) {
        struct sockaddr_storage peer = {0};
        if (fcntl(fd, F_GETFD) == 0 &&
            getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0 &&
            peer.ss_family == AF_INET)
            count += shutdown(fd, SHUT_RDWR) == 0;
    }
    return count;
}

TEST(nothing_is_lost_or_repeated_when_connections_are_reset, .ranks = UP_TO(3))
{
    const int each = SCALED(2000);
    int resets = 0;
    start_linked();
    for (int i = 0; i < each * ranks; i++) {
        send_random(port, i % ranks);
        if (random_below(100) == 0 || i == each)
            resets += reset_connections();
    }
    ok(pp_quiesce(port));
    assert_int_equal(traffic->handled, each * ranks);
    assert_int_equal(traffic->done, traffic->posted);
    shared[0] += resets;
    shared[1] += (long)counter("failovers");
    meet_making_progress();
    assert_int_equal(shared[0] > 0, strcmp(provider, "tcp") == 0);
    assert_int_equal(shared[1] > 0, shared[0] > 0);
}

static int failures;

DONE(count_loss)
{
    assert_int_equal(status, PP_ERR_PEER_LOST);
    assert_non_null(strstr(pp_last_error(), "rank 1"));
    failures++;
}

TEST(rank_that_ends_fails_what_needs_it_but_its_last_parcels_are_handled, .ranks = 2)
{
    static char bytes[4 * MIB];
    start_linked();
    meet();
    if (rank == 0)
        ok(pp_post(port, 1, numbered, NULL, 0, &(pp_chunk){bytes, sizeof bytes}, 1,
                   (pp_done){count_loss, NULL}));
    for (int i = 0; rank == 1 && i < 10; i++)
        send_numbered(port, 0, 8);
    if (rank == 1)
        ok(pp_flush(port));
    meet();
    if (rank == 1)
        _exit(0);

    await(failures == 1);
    assert_int_equal(traffic->handled, 10);
    fails(PP_ERR_PEER_LOST, "rank 1", pp_send(port, 1, numbered, NULL, 0));
    fails(PP_ERR_PEER_LOST, "rank 1", pp_barrier(port));
    fails(PP_ERR_PEER_LOST, "rank 1", pp_close(port));
    port = NULL;
    assert_int_equal(failures, 1);
}
