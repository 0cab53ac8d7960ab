/* What the background thread asks of a program that holds the lane's lock at each check. */
#include "core/engine/background.h"
#include "core/state/threads/background_alarm.h"
#include "tests/unit/peer_fixture.h"

enum { ABSENCE_MS = 100 };

static unsigned flushes;

static void count_flush(pp_port *lane)
{
    (void)lane;
    flushes++;
}

static int start(void **state)
{
    (void)state;
    static struct ppi_upcalls upcalls;
    fixture_open(1);
    fixture_start(0);
    upcalls = *fixture.lane->upcalls;
    upcalls.flush_bursts = count_flush;
    fixture.lane->upcalls = &upcalls;
    flushes = 0;
    return 0;
}

/* Returns how many checks the thread made. */
static unsigned hold_the_lock(bool keeps_sending)
{
    unsigned checks = 0;
    for (const uint64_t end = fixture.now + ABSENCE_MS * PPI_MILLISECOND; fixture.now < end;
         checks++) {
        ppi_count(fixture.lane, PPI_PARCELS_SENT, keeps_sending || checks == 0);
        fixture.now = ppi_background_run(fixture.lane).deadline;
    }
    return checks;
}

static void expect_a_check_each_period_and_a_flush(bool keeps_sending)
{
    assert_int_equal(hold_the_lock(keeps_sending), ABSENCE_MS);
    ppi_background_serve_requests(fixture.lane);
    assert_int_equal(flushes, 1);
}

static void long_call_is_followed_by_a_flush(void **state)
{
    (void)state;
    expect_a_check_each_period_and_a_flush(false);
}

static void rank_that_shares_its_core_flushes_while_it_runs(void **state)
{
    (void)state;
    fixture.lane->job->is_oversubscribed = true;
    expect_a_check_each_period_and_a_flush(true);
}

static void preempted_rank_is_seldom_checked_and_resumes_with_an_alarm_and_no_flush(void **state)
{
    (void)state;
    fixture.lane->job->is_oversubscribed = true;
    assert_in_range(hold_the_lock(false), 2, ABSENCE_MS / 10);
    ppi_background_serve_requests(fixture.lane);
    assert_int_equal(flushes, 0);
    assert_int_equal(fixture.alarm, fixture.now + PPI_BACKGROUND_PERIOD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(long_call_is_followed_by_a_flush, start),
        FIXTURE_TEST(rank_that_shares_its_core_flushes_while_it_runs, start),
        FIXTURE_TEST(preempted_rank_is_seldom_checked_and_resumes_with_an_alarm_and_no_flush,
                     start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
