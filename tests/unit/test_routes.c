/* A peer's routes: their states, crossing connects, failover, the link monitor and the timeouts.
 * The fixture sets connect_timeout=1s, peer_timeout=3s and rail_timeout=100ms. */
#include "core/link/outbox.h"
#include "core/link/routes/probe.h"
#include "core/link/routes/route.h"
#include "tests/unit/peer_fixture.h"

static struct ppi_peer *peer;
static struct ppi_route *routes;
static struct scripted_link *const links = fixture.links;

static void start(int rank, int rail_count)
{
    fixture_open(rail_count);
    fixture_start(rank);
    peer = fixture.peer;
    routes = ppi_route_find(peer, 0);
    assert_int_equal(ppi_route_count(peer), rail_count);
}

/* Lets time pass, while the peer echoes the probes on one link, or on none if that is NULL. */
static void wait_with_echoes(int milliseconds, const struct scripted_link *answering)
{
    for (int i = 0; i < milliseconds; i++) {
        fixture.sent_count = 0;
        fixture_wait(1);
        for (const struct sent_frame *sent = fixture.sent; sent < fixture.sent + fixture.sent_count;
             sent++)
            if (sent->kind == PPI_FRAME_PROBE && sent->link == answering)
                assert_true(ppi_probe_take(peer, PPI_FRAME_ECHO, sent->header.sequence));
    }
}

static void route_connects_and_carries_frames_only_once_it_is_up(void **state)
{
    (void)state;
    start(0, 1);
    assert_int_equal(routes[0].state, PPI_ROUTE_IDLE);
    fixture_progress();
    assert_int_equal(routes[0].state, PPI_ROUTE_CONNECTING);
    assert_int_equal(links[0].hello.target, 1);
    assert_null(ppi_frame_link(peer));
    fixture_report(&links[0], PPI_LINK_UP);
    assert_int_equal(routes[0].state, PPI_ROUTE_UP);
    assert_ptr_equal(ppi_frame_link(peer), &links[0].link);
}

static void accepted_link_makes_connecting_needless(void **state)
{
    (void)state;
    start(0, 2);
    assert_true(fixture_request(1, 2, false)->is_accepted);
    assert_int_equal(routes[1].state, PPI_ROUTE_ACCEPTING);
    fixture_wait(21);
    assert_int_equal(fixture.link_count, 1);
    fixture_report(&links[0], PPI_LINK_UP);
    assert_ptr_equal(ppi_frame_link(peer), &links[0].link);
}

static void preferred_pair_gets_a_head_start_and_then_all_pairs_race(void **state)
{
    (void)state;
    start(0, 2);
    fixture_wait(19);
    assert_int_equal(fixture.link_count, 1);
    assert_false(links[0].hello.is_race);
    fixture_wait(1);
    assert_int_equal(fixture.link_count, 2);
    assert_true(links[1].hello.is_race);
    fixture_report(&links[1], PPI_LINK_UP);
    fixture_report(&links[0], PPI_LINK_UP);
    assert_ptr_equal(ppi_frame_link(peer), &links[1].link);
}

static void failure_of_the_preferred_pair_ends_its_head_start(void **state)
{
    (void)state;
    start(0, 2);
    fixture_progress();
    fixture_report(&links[0], PPI_LINK_DOWN);
    fixture_progress();
    assert_int_equal(routes[0].state, PPI_ROUTE_IDLE);
    assert_int_equal(routes[1].state, PPI_ROUTE_CONNECTING);
}

static void lower_rank_keeps_its_own_link_when_connects_cross(void **state)
{
    (void)state;
    start(0, 1);
    fixture_progress();
    assert_int_equal(links[0].hello.epoch, 3);
    assert_true(fixture_request(0, 2, false)->is_closed);
    assert_false(links[0].is_closed);
    assert_int_equal(routes[0].state, PPI_ROUTE_CONNECTING);
}

static void higher_rank_gives_up_its_own_link_when_connects_cross(void **state)
{
    (void)state;
    start(1, 1);
    fixture_progress();
    assert_int_equal(links[0].hello.epoch, 2);
    assert_true(fixture_request(0, 3, false)->is_accepted);
    assert_true(links[0].is_closed);
    assert_true(ppi_route_has_link(&routes[0], 3));
}

static void request_replaces_a_link_only_with_a_higher_epoch(void **state)
{
    (void)state;
    start(0, 1);
    const uint32_t epoch = fixture_connect(0)->hello.epoch;
    assert_true(fixture_request(0, epoch, false)->is_closed);
    assert_true(ppi_route_is_up(&routes[0]));
    assert_true(fixture_request(0, epoch + 1, false)->is_accepted);
    assert_true(links[0].is_closed);
    assert_null(ppi_frame_link(peer));
}

static void racing_request_is_declined_if_another_link_is_up(void **state)
{
    (void)state;
    start(0, 2);
    fixture_connect(0);
    assert_true(fixture_request(1, 2, true)->is_closed);
    assert_true(fixture_request(1, 4, false)->is_accepted);
}

static void close_request_applies_only_to_the_link_of_its_epoch(void **state)
{
    (void)state;
    start(0, 1);
    const uint32_t epoch = fixture_connect(0)->hello.epoch;
    ppi_route_request_close(&routes[0], epoch - 1);
    fixture_progress();
    assert_true(ppi_route_is_ready(&routes[0]));
    ppi_route_request_close(&routes[0], epoch);
    assert_false(ppi_route_is_ready(&routes[0]));
    assert_false(links[0].is_closed);
    fixture_progress();
    assert_true(links[0].is_closed);
    assert_int_equal(routes[0].state, PPI_ROUTE_CONNECTING);
    assert_true(routes[0].epoch > epoch);
}

static void frames_fail_over_and_the_peer_is_told_which_link_closed(void **state)
{
    (void)state;
    start(0, 2);
    fixture_connect(0);
    fixture_connect(1);
    fixture_report(&links[0], PPI_LINK_DOWN);
    fixture_progress();
    assert_ptr_equal(ppi_frame_link(peer), &links[1].link);
    assert_int_equal(fixture.lane->counters[PPI_FAILOVERS], 1);
    const struct sent_frame *closed = fixture_last_control(PPI_CONTROL_CLOSED);
    assert_non_null(closed);
    assert_ptr_equal(closed->link, &links[1]);
    assert_int_equal(closed->control.route, 0);
    assert_int_equal(closed->control.epoch, links[0].hello.epoch);
}

static void retries_back_off_exponentially(void **state)
{
    (void)state;
    start(0, 1);
    fixture_progress();
    for (int attempt = 0; attempt < 5; attempt++) {
        fixture_report(&links[attempt], PPI_LINK_DOWN);
        fixture_wait((2 << attempt) - 1);
        assert_int_equal(fixture.link_count, attempt + 1);
        fixture_wait(1);
        assert_int_equal(fixture.link_count, attempt + 2);
    }
}

static void peer_is_lost_once_every_pair_has_no_listener(void **state)
{
    (void)state;
    start(0, 2);
    fixture_wait(20);
    fixture_report(&links[0], PPI_LINK_GONE);
    fixture_progress();
    assert_true(ppi_peer_is_active(peer));
    fixture_report(&links[1], PPI_LINK_GONE);
    fixture_progress();
    assert_true(ppi_peer_is_disconnected(peer));
    assert_true(fixture_request(0, 100, false)->is_closed);
}

static void silent_host_is_lost_after_connect_timeout_and_a_last_try(void **state)
{
    (void)state;
    start(0, 1);
    fixture.is_host_silent = true;
    fixture_wait(1499);
    assert_true(ppi_peer_is_active(peer));
    fixture_wait(1);
    assert_int_equal(peer->failure, PP_ERR_PEER_LOST);
    assert_non_null(strstr(peer->reason, "could not be reached within 1s"));
}

static void computing_peer_whose_host_answers_is_awaited_beyond_connect_timeout(void **state)
{
    (void)state;
    start(0, 1);
    fixture_wait(10000);
    assert_true(ppi_peer_is_active(peer));
    assert_int_equal(fixture.link_count, 1);
}

static void outage_may_last_as_long_as_peer_timeout(void **state)
{
    (void)state;
    start(0, 1);
    fixture.is_host_silent = true;
    fixture_report(fixture_connect(0), PPI_LINK_DOWN);
    fixture_wait(3499);
    assert_true(ppi_peer_is_active(peer));
    fixture_wait(1);
    assert_true(ppi_peer_is_lost(peer));
}

static void silent_link_fails_over_if_the_peer_answers_on_another(void **state)
{
    (void)state;
    start(0, 2);
    fixture_connect(0);
    fixture_connect(1);
    wait_with_echoes(99, &links[1]);
    assert_false(links[0].is_closed);
    wait_with_echoes(100, &links[1]);
    assert_true(links[0].is_closed);
    assert_ptr_equal(ppi_frame_link(peer), &links[1].link);
}

static void silence_on_every_link_fails_none(void **state)
{
    (void)state;
    start(0, 2);
    fixture_connect(0);
    fixture_connect(1);
    wait_with_echoes(10000, NULL);
    assert_true(ppi_route_is_ready(&routes[0]) && ppi_route_is_ready(&routes[1]));
    assert_int_equal(fixture.link_count, 2);
}

static void probe_is_echoed_on_the_link_that_it_names(void **state)
{
    (void)state;
    start(0, 2);
    fixture_connect(0);
    fixture_connect(1);
    const uint32_t word = 1U << PPI_PROBE_ROUTE_SHIFT | 42;
    assert_true(ppi_probe_take(peer, PPI_FRAME_PROBE, word));
    fixture_progress();
    assert_int_equal(fixture.sent_count, 1);
    assert_int_equal(fixture.sent[0].kind, PPI_FRAME_ECHO);
    assert_int_equal(fixture.sent[0].header.sequence, word);
    assert_ptr_equal(fixture.sent[0].link, &links[1]);
    assert_false(ppi_probe_take(peer, PPI_FRAME_PROBE, 2U << PPI_PROBE_ROUTE_SHIFT));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(route_connects_and_carries_frames_only_once_it_is_up, NULL),
        FIXTURE_TEST(accepted_link_makes_connecting_needless, NULL),
        FIXTURE_TEST(preferred_pair_gets_a_head_start_and_then_all_pairs_race, NULL),
        FIXTURE_TEST(failure_of_the_preferred_pair_ends_its_head_start, NULL),
        FIXTURE_TEST(lower_rank_keeps_its_own_link_when_connects_cross, NULL),
        FIXTURE_TEST(higher_rank_gives_up_its_own_link_when_connects_cross, NULL),
        FIXTURE_TEST(request_replaces_a_link_only_with_a_higher_epoch, NULL),
        FIXTURE_TEST(racing_request_is_declined_if_another_link_is_up, NULL),
        FIXTURE_TEST(close_request_applies_only_to_the_link_of_its_epoch, NULL),
        FIXTURE_TEST(frames_fail_over_and_the_peer_is_told_which_link_closed, NULL),
        FIXTURE_TEST(retries_back_off_exponentially, NULL),
        FIXTURE_TEST(peer_is_lost_once_every_pair_has_no_listener, NULL),
        FIXTURE_TEST(silent_host_is_lost_after_connect_timeout_and_a_last_try, NULL),
        FIXTURE_TEST(computing_peer_whose_host_answers_is_awaited_beyond_connect_timeout, NULL),
        FIXTURE_TEST(outage_may_last_as_long_as_peer_timeout, NULL),
        FIXTURE_TEST(silent_link_fails_over_if_the_peer_answers_on_another, NULL),
        FIXTURE_TEST(silence_on_every_link_fails_none, NULL),
        FIXTURE_TEST(probe_is_echoed_on_the_link_that_it_names, NULL),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
