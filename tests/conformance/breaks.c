/* Connections that break under a living peer, and peers that end without closing. */
#include <unistd.h>

#include "harness/region.h"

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
    assert_int_equal(shared[0] > 0, strcmp(provider, "self") != 0 && !strstr(provider, "shm"));
    assert_int_equal(shared[1] > 0, shared[0] > 0);
}

enum { MOST_SLOTS = 600, SLOT_SIZE = 20000 };
#define SLOTS SCALED(MOST_SLOTS)
static struct region region;
static uint8_t times_signalled[MOST_SLOTS];

static size_t size_in_slot(uint64_t slot)
{
    return slot % 3 ? 8 : SLOT_SIZE;
}

SIGNAL(check_slot)
{
    value &= UINT32_MAX;
    check_pattern(region.data + (value + 1) * SLOT_SIZE, size_in_slot(value), value);
    times_signalled[value]++;
}

TEST(signals_and_atomics_take_effect_once_when_connections_are_reset, .ranks = UP_TO(2))
{
    start_linked();
    open_region(&region, FROM_MALLOC, (SLOTS + 1) * SLOT_SIZE, PP_WRITE, check_slot, NULL);
    const pp_remote *other = &region.of[last - rank];
    uint8_t *local = allocate(SLOTS * SLOT_SIZE);
    int done = 0;
    for (uint64_t slot = 0; slot < SLOTS; slot++) {
        uint8_t *bytes = local + slot * SLOT_SIZE;
        fill_pattern(bytes, size_in_slot(slot), slot);
        ok(pp_put_signal(port, other, (slot + 1) * SLOT_SIZE, bytes, size_in_slot(slot),
                         slot % 5 ? slot : slot | UINT64_C(1) << 63, NO_DONE));
        ok(pp_atomic(port, other, 0, PP_ATOMIC_ADD, 1, 0, NULL, counting(&done)));
        if (random_below(20) == 0)
            reset_connections();
        await(done + 10 > (int)slot);
    }
    ok(pp_quiesce(port));
    assert_int_equal(*(uint64_t *)(void *)region.data, SLOTS);
    for (int slot = 0; slot < SLOTS; slot++)
        assert_int_equal(times_signalled[slot], 1);
    free(local);
    close_region(&region);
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

static int ends;

DONE(count_any_end)
{
    assert_true(status == PP_OK || status == PP_ERR_PEER_LOST);
    ends++;
}

/* Rank 1 ends with transfers under way both from it and to it. */
TEST(other_ranks_lose_nothing_when_one_ends_amid_transfers, .ranks = 3)
{
    static char bytes[2 * MIB];
    const int each = SCALED(100);
    int handled = 0;
    pp_action bulk;
    ok(pp_register(port, "bulk", count_into, &handled, &bulk));
    start_linked();
    for (int i = 0; i < 16; i++) {
        const int to = rank == 1 ? i % 2 * 2 : 1;
        pp_status status = pp_post(port, to, bulk, NULL, 0, &(pp_chunk){bytes, sizeof bytes}, 1,
                                   (pp_done){count_any_end, NULL});
        ends -= status == PP_OK;
    }
    meet();
    if (rank == 1) {
        poll_until(handled > 0);
        _exit(0);
    }
    for (int i = 0; i < each; i++)
        post_chunk(port, 2 - rank, size_by_path[i % 3]);
    await(ends == 0 && traffic->handled == (uint64_t)each && traffic->done == traffic->posted);
    shared[0]++;
    poll_until(shared[0] == 2);
    fails(PP_ERR_PEER_LOST, "rank 1", pp_close(port));
    port = NULL;
}
