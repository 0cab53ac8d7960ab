/* Atomics on a word of a region. */
#include "harness/region.h"

static _Atomic uint64_t *word_of(const struct region *region, size_t index)
{
    return (_Atomic uint64_t *)(void *)region->data + index;
}

TEST(each_atomic_does_what_it_says, .ranks = UP_TO(2))
{
    start();
    for (enum memory memory = FROM_MALLOC; memory <= FROM_PP_ALLOC; memory++) {
        struct region region;
        open_region(&region, memory, 24, PP_READ | PP_WRITE, NULL, NULL);
        const pp_remote *other = &region.of[last - rank];
        uint64_t previous = 99;
        ok(atomic_now(other, 8, PP_ATOMIC_ADD, 5, 0, &previous));
        assert_int_equal(previous, 0);
        ok(atomic_now(other, 8, PP_ATOMIC_ADD, UINT64_MAX, 0, NULL));
        ok(atomic_now(other, 8, PP_ATOMIC_SWAP, UINT64_C(1) << 63, 0, &previous));
        assert_int_equal(previous, 4);
        ok(atomic_now(other, 8, PP_ATOMIC_COMPARE_SWAP, 1, 4, &previous));
        assert_int_equal(previous, UINT64_C(1) << 63);
        ok(atomic_now(other, 8, PP_ATOMIC_COMPARE_SWAP, 2, previous, &previous));
        assert_int_equal(previous, UINT64_C(1) << 63);
        ok(pp_barrier(port));
        assert_true(*word_of(&region, 0) == 0 && *word_of(&region, 1) == 2 &&
                    *word_of(&region, 2) == 0);
        close_region(&region);
    }
}

#define DRAWS SCALED(20000)

static atomic_bool is_over;

THREAD(add_and_take_away)
{
    _Atomic uint64_t *word = argument;
    while (!is_over) {
        *word += UINT64_C(1) << 40;
        *word -= UINT64_C(1) << 40;
        sched_yield();
    }
    return NULL;
}

/* Every rank draws tickets from one word, while a thread of its owner works on it too. */
static void draw_tickets(enum memory memory)
{
    struct region region;
    open_region(&region, memory, 8, PP_READ | PP_WRITE, NULL, NULL);
    is_over = rank != 0;
    pthread_t thread = spawn(add_and_take_away, region.data);
    const size_t total = (size_t)ranks * DRAWS;
    uint64_t *mine = allocate(DRAWS * sizeof *mine), *all = allocate(total * sizeof *all);
    for (int i = 0; i < DRAWS; i++)
        insist(port, pp_atomic(port, &region.of[0], 0, PP_ATOMIC_ADD, 1, 0, &mine[i], NO_DONE));
    ok(pp_quiesce(port));
    is_over = true;
    join(thread);

    ok(pp_allgather(port, mine, all, DRAWS * sizeof *mine));
    bool *is_drawn = calloc(total, 1);
    for (size_t i = 0; i < total; i++) {
        uint64_t ticket = all[i] & UINT32_MAX;
        assert_true(ticket < total && !is_drawn[ticket]);
        is_drawn[ticket] = true;
    }
    assert_int_equal(*word_of(&region, 0), rank == 0 ? total : 0);
    free(is_drawn);
    free(mine);
    free(all);
    close_region(&region);
}

TEST(atomics_on_one_word_exclude_each_other, .ranks = UP_TO(3))
{
    start();
    draw_tickets(FROM_MALLOC);
    draw_tickets(FROM_PP_ALLOC);
}

TEST(atomics_exclude_each_other_across_providers, .ranks = 3)
{
    need_one_host();
    char both[128];
    snprintf(both, sizeof both, "provider=shm,%s", strcmp(provider, "shm") ? provider : "tcp");
    char only[128];
    snprintf(only, sizeof only, "provider=%s", strchr(both, ',') + 1);
    close_port();
    ok(pp_open(rank == 2 ? only : both, &port));
    ok(pp_start(port));
    if (rank > 0)
        assert_string_equal(pp_provider_name(port, 0), rank == 1 ? "shm" : strchr(only, '=') + 1);
    draw_tickets(FROM_PP_ALLOC);
    assert_int_equal(counter("copied_bytes"), rank == 2 ? 0 : 8 * DRAWS);
}

TEST(compare_swap_makes_a_lock, .ranks = UP_TO(3))
{
    const int turns = SCALED(200);
    start();
    struct region region;
    open_region(&region, FROM_PP_ALLOC, 16, PP_READ | PP_WRITE, NULL, NULL);
    const pp_remote *home = &region.of[0];
    for (int i = 0; i < turns; i++) {
        uint64_t holder, count;
        do
            ok(atomic_now(home, 0, PP_ATOMIC_COMPARE_SWAP, (uint64_t)rank + 1, 0, &holder));
        while (holder != 0 && sched_yield() == 0);
        ok(get_now(home, 8, &count, 8));
        count++;
        ok(put_now(home, 8, &count, 8));
        ok(atomic_now(home, 0, PP_ATOMIC_SWAP, 0, 0, &holder));
        assert_int_equal(holder, rank + 1);
    }
    ok(pp_barrier(port));
    assert_int_equal(*word_of(&region, 1), rank == 0 ? ranks * turns : 0);
    close_region(&region);
}

TEST(atomic_needs_an_aligned_word_and_a_known_operation, .ranks = UP_TO(2))
{
    static uint64_t words[3];
    start();
    pp_remote mine, all[2];
    ok(pp_expose(port, (char *)words + 3, 16, PP_WRITE, NULL, NULL, &mine));
    ok(pp_allgather(port, &mine, all, sizeof mine));
    const pp_remote *other = &all[last - rank];
    fails(PP_ERR_ARGUMENT, "aligned", atomic_now(other, 0, PP_ATOMIC_ADD, 1, 0, NULL));
    fails(PP_ERR_ARGUMENT, "operation", atomic_now(other, 5, (pp_atomic_op)3, 1, 0, NULL));
    fails(PP_ERR_ACCESS, "outside", atomic_now(other, 13, PP_ATOMIC_ADD, 1, 0, NULL));
    fails(PP_ERR_ACCESS, "PP_READ", atomic_now(other, 5, PP_ATOMIC_ADD, 1, 0, &words[0]));
    fails(PP_ERR_ACCESS, "PP_READ", atomic_now(other, 5, PP_ATOMIC_COMPARE_SWAP, 1, 0, NULL));
    ok(atomic_now(other, 5, PP_ATOMIC_ADD, 7, 0, NULL));
    ok(pp_barrier(port));
    assert_true(words[0] == 0 && words[1] == 7 && words[2] == 0);
}
