/* With threads=multi, many threads may send on one lane at once. */
#include <sched.h>

#include "harness/harness.h"

enum { SENDERS = 4 };
#define EACH SCALED(20000)

struct stamp {
    uint32_t sender, number;
};

static pp_action stamped;
/* Only callbacks touch these two, so the lane must order them. */
static uint32_t next_stamp[MAX_RANKS][SENDERS];
static int callbacks_inside;
static atomic_int stamps, posts, dones;

static void check_alone(void)
{
    assert_int_equal(callbacks_inside++, 0);
    if (random_below(1000) == 0)
        sched_yield();
    assert_int_equal(--callbacks_inside, 0);
}

HANDLER(check_stamp)
{
    const struct stamp *stamp = parcel->data;
    check_alone();
    assert_int_equal(stamp->number, next_stamp[parcel->source][stamp->sender]++);
    const pp_parcel *kept;
    if (stamp->number % 100 == 0) {
        check_ok(pp_keep(lane, parcel, &kept));
        pp_release(lane, kept);
    }
    stamps++;
}

DONE(count_post)
{
    check_ok(status);
    check_alone();
    dones++;
}

static void post_stamp(const struct stamp *stamp)
{
    static const char bytes[300 * KIB];
    const pp_chunk chunk = {bytes, random_below(20) ? 100 : sizeof bytes};
    pp_status status;
    while ((status = pp_post(port, last - rank, stamped, stamp, sizeof *stamp, &chunk, 1,
                             (pp_done){count_post, NULL})) == PP_AGAIN)
        ok(pp_wait(port, -1));
    ok(status);
    posts++;
}

THREAD(send_stamps)
{
    struct stamp *stamp = calloc(1, size_by_path[2]);
    for (*stamp = (struct stamp){(uint32_t)(size_t)argument, 0}; stamp->number < EACH;
         stamp->number++) {
        const size_t dice = (random_below(2000) + 97 * stamp->sender) % 2000;
        const size_t size = dice == 0 ? size_by_path[2] : dice < 40 ? size_by_path[1] : 8;
        if (dice >= 1960)
            post_stamp(stamp);
        else
            ok(pp_send(port, last - rank, stamped, stamp, size));
        if (dice % 400 == 1)
            ok(pp_flush(port));
        if (dice % 100 == 2)
            pp_progress(port);
    }
    free(stamp);
    await(stamps == SENDERS * EACH);
    return NULL;
}

static void send_from_many_threads(void)
{
    stamped = action_named("stamped", check_stamp);
    start();
    run_threads(send_stamps, SENDERS);
    await(dones == posts);
    assert_int_equal(counter("parcels_sent"), SENDERS * EACH);
}

TEST(each_threads_parcels_keep_their_order_and_callbacks_take_turns, .ranks = UP_TO(2),
     .settings = MULTI)
{
    send_from_many_threads();
}

TEST(threads_that_block_for_room_all_get_on, .ranks = UP_TO(2),
     .settings = MULTI " " SMALLEST_QUEUES)
{
    send_from_many_threads();
}
