/* A client that has the service's secret, and misuses the library's own functions against the
 * test's server. Rank 0 serves, rank 1 is an honest client, and rank 2 is the other. */
#include <netdb.h>

#include "core/collectives/message.h"
#include "core/link/burst.h"
#include "core/link/connection.h"
#include "core/memory/control.h"
#include "core/memory/remote.h"
#include "core/parcels/send/submit.h"
#include "core/state/threads/lock.h"
#include "harness/service.h"
#include "system/loader.h"
#include "tests/wrap.h"

enum { STEP };
enum { HONEST_NUMBER = 1 };
#define LEAST_FLOOD_LIMIT "log=off max_backlog=256M"

/* If this is set, the server must lose rank 2 for this reason, and then takes the next step. */
static const char *expected_reason;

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
        if (expected_reason) {
            await(seen.lost == 1);
            assert_non_null(strstr(seen.reason, expected_reason));
            shared[STEP] = 2;
        }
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

/* Lets the rail send, and throws away what the server sends, so that nothing is acknowledged. */
static void poll_without_reading(struct ppi_rail *rail)
{
    struct ppi_event events[32];
    const int count = rail->caps.lossless ? 0 : rail->ops->poll(rail, events, COUNT_OF(events));
    for (int i = 0; i < count; i++)
        if (events[i].kind == PPI_EVENT_DONE || events[i].kind == PPI_EVENT_FAILED) {
            port->operations--;
            events[i].operation->finish(events[i].operation, events[i].kind == PPI_EVENT_DONE);
        }
    if (count > 0)
        rail->ops->release(rail);
}

TEST(client_that_asks_and_never_reads_is_cut_off, .ranks = 3, .settings = LEAST_FLOOD_LIMIT)
{
    int server;
    expected_reason = "does not read the answers";
    if (!begin_as_untrusted(&server))
        return;
    ppi_lock(port);
    struct ppi_peer *peer = ppi_peer_find(port, server);
    struct ppi_route *route = ppi_frame_link(peer)->route;
    while (HERE("flood"), peer->connection->state != PPI_ENDED) {
        for (int i = 0; i < 1000 && ppi_outbox_is_empty(&peer->outbox) + i > 0; i++)
            ppi_region_notify(PPI_CONTROL_ATTACH, route, 1);
        ppi_outbox_transmit(peer);
        poll_without_reading(route->rail);
    }
    ppi_unlock(port);
}

TEST(client_that_floods_a_group_which_is_not_open_is_cut_off, .ranks = 3,
     .settings = LEAST_FLOOD_LIMIT)
{
    int server;
    expected_reason = "too far ahead";
    if (!begin_as_untrusted(&server))
        return;
    struct {
        struct ppi_envelope envelope;
        char data[4000];
    } message = {.envelope = {.group = 5, .kind = PPI_MESSAGE_ROUND}};
    while (HERE("flood"), seen.lost == 0) {
        ppi_lock(port);
        struct ppi_peer *peer = ppi_peer_find(port, server);
        message.envelope.sequence++;
        if (peer && ppi_peer_is_active(peer) && !ppi_outbox_is_backed_up(&peer->outbox))
            ok(ppi_submit_small(peer, PPI_COLLECTIVE, PPI_COLLECTIVE, &message, sizeof message));
        ppi_unlock(port);
        pp_progress(port);
    }
}

static atomic_int slow_lookups;
static atomic_bool may_answer;

/* A resolver that knows one name, and answers only when the test lets it. */
WRAP(getaddrinfo);
int wrapped_getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                        struct addrinfo **results)
{
    if (!name || strcmp(name, "slow.invalid") != 0)
        return real_getaddrinfo(name, service, hints, results);
    slow_lookups++;
    while (!may_answer)
        pause_ms(1);
    return real_getaddrinfo("127.0.0.1", service, hints, results);
}

static atomic_int pins;

WRAP(ppi_pin_this_library);
void wrapped_ppi_pin_this_library(void)
{
    pins++;
}

TEST(library_stays_loaded_for_a_look_up_that_outlives_the_port, .ranks = 1)
{
    int peer;
    struct outcome slow = {0};
    start_alone();
    ok(pp_connect(port, "slow.invalid:9", -1, &peer, noting(&slow)));
    poll_until(slow_lookups == 1);
    close_port();
    assert_int_equal(pins, 1);
}

TEST(slow_resolver_holds_up_neither_other_connections_nor_the_timeout, .ranks = 2)
{
    start_alone();
    if (rank == 0) {
        listen_here();
        poll_until(shared[STEP] == 1);
        return;
    }
    char address[64];
    snprintf(address, sizeof address, "slow.invalid%s", strrchr(address_of(0), ':'));
    int peer = -1, other;
    struct outcome slow = {0};
    ok(pp_connect(port, address, -1, &peer, noting(&slow)));
    poll_until(slow_lookups == 1);
    ok(echo_on(port, connect_to(0), 8));
    assert_int_equal(try_connect(address, 50, &other), PP_ERR_TIMEOUT);
    /* The time may run out before the look-up begins. */
    assert_true(strstr(pp_last_error(), "still being looked up") ||
                (slow_lookups == 1 && strstr(pp_last_error(), "no attempt ended")));
    may_answer = true;
    ok(outcome_of(port, PP_OK, &slow));
    ok(echo_on(port, peer, 8));
    shared[STEP] = 1;
}
