/* A client that has the service's secret, and misuses the library's own functions against the
 * test's server. Rank 0 serves, rank 1 is an honest client, and rank 2 is the other. */
#include "core/link/burst.h"
#include "core/link/connection.h"
#include "core/memory/remote.h"
#include "core/parcels/send/submit.h"
#include "core/state/threads/lock.h"
#include "harness/service.h"

enum { STEP };
enum { HONEST_NUMBER = 1 };

/* Returns only on rank 2, with its number for the server. The others do their whole part. */
static bool begin_as_untrusted(int *server)
{
    *server = -1;
    start_alone();
    if (rank == 0) {
        uint8_t *secret;
        pp_remote hidden;
        ok(pp_alloc(port, 2 * MIB, (void **)&secret));
        ok(pp_expose(port, secret, MIB, PP_WRITE, NULL, NULL, &lent));
        ok(pp_expose(port, secret + MIB, MIB, PP_WRITE, NULL, NULL, &hidden));
        listen_here();
        poll_until(shared[STEP] == 3);
        check_zeros(secret + MIB, MIB);
        assert_int_equal(tallied, 0);
        ok(pp_quiesce(port));
    } else if (rank == 1) {
        *server = connect_to(0);
        shared[STEP] = 1;
        while (shared[STEP] == 1)
            ok(echo_on(port, *server, 8));
        ok(echo_on(port, *server, MIB));
        shared[STEP] = 3;
    } else {
        poll_until(shared[STEP] == 1);
        *server = connect_to(0);
        ok(echo_on(port, *server, 8));
    }
    return rank == 2;
}

TEST(client_cannot_make_a_link_in_another_peers_name, .ranks = 3,
     .settings = "lanes=2 connect_timeout=300ms log=off")
{
    int server;
    if (!begin_as_untrusted(&server))
        return;
    struct ppi_connection *connection = ppi_connection_find(port->job, server);
    connection->remote.number = HONEST_NUMBER;
    ppi_connection_release(connection);
    pp_port *lane = pp_lane(port, 1);
    send_tally(lane, server, 8);
    for (int i = 0; i < 500 && seen.lost == 0; i++) {
        pp_wait(lane, 1);
        pp_progress(port);
    }
    assert_int_equal(lane->counters[PPI_LINKS], 0);
    disconnect(server, 0);
    shared[STEP] = 2;
}

TEST(message_for_the_job_ends_only_its_senders_connection, .ranks = 3)
{
    int server;
    if (!begin_as_untrusted(&server))
        return;
    for (int kind = 0; kind < 3; kind++, server = connect_to(0)) {
        ppi_lock(port);
        struct ppi_peer *peer = ppi_peer_find(port, server);
        const struct ppi_envelope notice = {.kind = PPI_MESSAGE_ABORT};
        if (kind == 0)
            ok(ppi_submit_small(peer, PPI_COLLECTIVE, PPI_COLLECTIVE, &notice, sizeof notice));
        else if (kind == 1)
            ok(ppi_submit_small(peer, tally, 9999, "no such action", 8));
        else
            ppi_outbox_add_control(peer, &(struct ppi_control){.kind = 999});
        ppi_unlock(port);
        await(seen.lost == kind + 1);
    }
    shared[STEP] = 2;
}

TEST(client_reaches_only_the_region_that_it_was_given, .ranks = 3, .settings = "log=off")
{
    int server;
    if (!begin_as_untrusted(&server))
        return;
    uint8_t *bytes = memset(allocate(2 * MIB), 1, 2 * MIB);
    const pp_remote given = borrow(server);
    ok(put_now(&given, 0, bytes, MIB));
    assert_int_equal(counter("copied_bytes"), 0);

    struct ppi_remote fields;
    memcpy(&fields, &given, sizeof fields);
    for (int change = 0; change < 3; change++) {
        struct ppi_remote changed = fields;
        changed.region += change == 0;
        changed.size += change == 1 ? MIB : 0;
        changed.traits |= change == 2 ? PP_READ : 0;
        pp_remote forged;
        ppi_remote_write(&forged, &changed);
        ok(pp_describe(port, &forged, NULL, NULL, NULL));
        assert_int_not_equal(change == 2 ? get_now(&forged, 0, bytes, 8)
                                         : put_now(&forged, changed.size - 8, bytes, 8),
                             PP_OK);
    }
    free(bytes);
    shared[STEP] = 2;
}
