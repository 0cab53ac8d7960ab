/* A lane's timers, against a plain array of deadlines. */
#include <stdlib.h>

#include "base/units.h"
#include "core/engine/life_cycle.h"
#include "core/state/job.h"
#include "tests/test.h"

enum { ALARMS = 200, ROUNDS = 20000 };
#define STEP (66 * PPI_MICROSECOND)

static struct alarm {
    struct ppi_timer timer;
    uint64_t time; /* PPI_NEVER while it is not set. */
} alarms[ALARMS];
static uint64_t now;
static unsigned fired;

/* As likely to be microseconds as days. */
static uint64_t any_delay(void)
{
    return (uint64_t)random() << 17 >> random() % 48;
}

static void change_any(pp_port *lane)
{
    struct alarm *alarm = &alarms[random() % ALARMS];
    alarm->time = random() % 4 ? now + any_delay() + 1 : PPI_NEVER;
    ppi_timer_set(&lane->timers, &alarm->timer, alarm->time);
}

static void on_timer(pp_port *lane, struct ppi_timer *timer)
{
    struct alarm *alarm = PPI_OWNER(timer, struct alarm, timer);
    assert_true(alarm->time <= now);
    alarm->time = PPI_NEVER;
    fired++;
    change_any(lane);
}

static void timers_fire_once_and_on_time_whatever_is_set_or_cancelled_meanwhile(void **state)
{
    pp_port *lane = *state;
    for (int i = 0; i < ALARMS; i++) {
        alarms[i].time = PPI_NEVER;
        ppi_timer_init(&alarms[i].timer, on_timer);
    }
    for (int round = 0; round < ROUNDS; round++) {
        change_any(lane);
        now += any_delay() >> 8;
        ppi_timers_run(&lane->timers, now, false, lane);
        uint64_t next = ppi_timers_next(&lane->timers);
        size_t set = 0;
        for (int i = 0; i < ALARMS; i++) {
            assert_int_equal(ppi_timer_is_set(&alarms[i].timer), alarms[i].time != PPI_NEVER);
            assert_true(alarms[i].time == PPI_NEVER || alarms[i].time + STEP > next);
            set += alarms[i].time != PPI_NEVER;
        }
        assert_true(next > now);
        assert_int_equal(lane->timers.count, set);
    }
    assert_true(fired > ROUNDS / 2);
    for (int i = 0; i < ALARMS; i++)
        ppi_timer_cancel(&lane->timers, &alarms[i].timer);
    assert_int_equal(ppi_timers_next(&lane->timers), PPI_NEVER);
}

static void set_for_the_past(pp_port *lane, struct ppi_timer *timer)
{
    fired++;
    ppi_timer_set(&lane->timers, timer, 0);
}

static void timer_that_sets_itself_for_the_past_fires_once_a_run(void **state)
{
    pp_port *lane = *state;
    struct ppi_timer timer;
    ppi_timer_init(&timer, set_for_the_past);
    ppi_timer_set(&lane->timers, &timer, 0);
    fired = 0;
    for (unsigned runs = 1; runs <= 3; runs++) {
        assert_true(ppi_timers_run(&lane->timers, PPI_SECOND, false, lane));
        assert_int_equal(fired, runs);
    }
}

static int open_lane(void **state)
{
    struct ppi_job *job;
    assert_int_equal(ppi_job_create(NULL, &job), PP_OK);
    *state = job->lanes[0];
    return 0;
}

static int free_lane(void **state)
{
    ppi_job_free(((pp_port *)*state)->job);
    return 0;
}

#define WITH_LANE(test) cmocka_unit_test_setup_teardown(test, open_lane, free_lane)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_LANE(timers_fire_once_and_on_time_whatever_is_set_or_cancelled_meanwhile),
        WITH_LANE(timer_that_sets_itself_for_the_past_fires_once_a_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
