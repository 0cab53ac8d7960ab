/* Work that has no `done` and fails is reported by its sender's next pp_quiesce or pp_close. */
#include "harness/region.h"

#define QUIET "log=off"

enum { SIZE = 100000 };
static uint8_t local[SIZE];
static struct region region;

SIGNAL(never)
{
    fail_msg("a refused access signalled");
}

static void open_and_withdraw(enum memory memory, bool attaches)
{
    open_region(&region, memory, SIZE, PP_READ | PP_WRITE, never, NULL);
    if (rank == 0 && attaches)
        ok(put_now(&region.of[last], 0, local, SIZE));
    close_region(&region);
    ok(pp_barrier(port));
}

enum { WAYS = 7 };

static pp_status begin_access(int way)
{
    const pp_remote *to = &region.of[last];
    const size_t size = way % 2 ? SIZE : 8;
    return way < 2   ? pp_put(port, to, 0, local, size, NO_DONE)
           : way < 4 ? pp_put_signal(port, to, 0, local, size, 1, NO_DONE)
           : way < 6 ? pp_get(port, to, 0, local, size, NO_DONE)
                     : pp_atomic(port, to, 0, PP_ATOMIC_ADD, 1, 0, NULL, NO_DONE);
}

TEST(next_quiesce_reports_a_failed_access_once_and_only_at_its_origin, .ranks = UP_TO(3),
     .settings = QUIET)
{
    start();
    for (int round = 0; round < 4; round++) {
        open_and_withdraw(round % 2 ? FROM_PP_ALLOC : FROM_MALLOC, round >= 2);
        for (int way = 0; way < WAYS; way++) {
            if (rank == 0) {
                ok(begin_access(way));
                fails(PP_ERR_ACCESS, "(1 failed in all)", pp_quiesce(port));
            } else {
                ok(pp_quiesce(port));
            }
        }
        ok(pp_quiesce(port));
    }
}

TEST(close_reports_the_failed_accesses_of_all_lanes, .ranks = UP_TO(2),
     .settings = QUIET " lanes=2")
{
    start();
    open_and_withdraw(FROM_MALLOC, false);
    if (rank != 0)
        return;
    for (int i = 0; i < 6; i++)
        ok(pp_put(pp_lane(port, i % 2), &region.of[last], 0, local, 8, NO_DONE));
    fails(PP_ERR_ACCESS, "(6 failed in all)", pp_close(port));
    port = NULL;
}

TEST(access_whose_done_got_the_failure_is_not_reported_again, .ranks = UP_TO(2))
{
    start();
    open_and_withdraw(FROM_MALLOC, false);
    fails(PP_ERR_ACCESS, "revoked", put_now(&region.of[last - rank], 0, local, 8));
    fails(PP_ERR_ACCESS, "revoked", put_now(&region.of[last - rank], 0, local, SIZE));
    ok(pp_quiesce(port));
}

TEST(quiesce_reports_a_parcel_that_its_receiver_found_too_large, .ranks = 2)
{
    static uint8_t bytes[4 * MIB];
    close_port();
    ok(pp_open(rank == 0 ? QUIET : QUIET " max_parcel_size=1M", &port));
    start();
    if (rank == 0) {
        ok(pp_post(port, 1, numbered, NULL, 0, &(pp_chunk){bytes, sizeof bytes}, 1, NO_DONE));
        fails(PP_ERR_LIMIT, "max_parcel_size", pp_quiesce(port));
    } else {
        ok(pp_quiesce(port));
    }
}
