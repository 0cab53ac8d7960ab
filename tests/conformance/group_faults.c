/* Groups whose members disagree, are late or are lost. */
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "harness/group.h"
#include "harness/service.h"

/* ---- Members that disagree ---- */

TEST(members_that_disagree_are_told_and_the_group_fails, .ranks = 5)
{
    float *values = allocate(LARGE_COUNT * sizeof *values);
    memset(values, 0, LARGE_COUNT * sizeof *values);
    start();
    for (int odd = 0; odd < 3 * ranks; odd += is_scaled ? 4 : 1) {
        pp_group *group = group_of_first(ranks, 0);
        const bool is_odd = rank == odd % ranks;
        if (odd / ranks == 0)
            collect_fails(PP_ERR_ARGUMENT, "PP_FLOAT and PP_MAX", pp_post_allreduce, group, values,
                          values, LARGE_COUNT, PP_FLOAT, is_odd ? PP_MAX : PP_SUM);
        else if (odd / ranks == 1)
            collect_fails(PP_ERR_ARGUMENT, "root 1, count 3", pp_post_reduce, group, 1, values,
                          values, is_odd ? 3 : LARGE_COUNT, PP_FLOAT, PP_SUM);
        else if (is_odd)
            collect_fails(PP_ERR_STATE, "pp_post_broadcast", pp_post_barrier, group);
        else
            collect_fails(PP_ERR_STATE, "pp_post_barrier", pp_post_broadcast, group, 0, values,
                          LARGE_COUNT);
        assert_int_not_equal(collect(pp_post_barrier, group), PP_OK);
        pp_group_close(group);
    }
    free(values);
}

TEST(mismatch_before_a_large_collective_loses_nobody, .ranks = 3)
{
    static float values[2][30000];
    struct ending endings[2] = {0};
    start_linked();
    pp_group *group = group_of_first(3, 0);
    if (rank == 2)
        meet_making_progress();
    for (int i = 0; i < 2; i++) {
        const size_t count = i == 0 && rank == 1 ? 1 : COUNT_OF(values[i]);
        if (pp_post_allreduce(group, values[i], values[i], count, PP_FLOAT, PP_SUM,
                              ending_in(&endings[i])) != PP_OK)
            endings[i] = (struct ending){true, PP_ERR_ARGUMENT, ""};
    }
    if (rank < 2) {
        ok(pp_flush(port));
        send_numbered(port, 1 - rank, 8);
        await(traffic->handled == 1);
        meet_making_progress();
    }
    for (int i = 0; i < 2; i++)
        assert_int_equal(finish_posted(PP_OK, &endings[i]), PP_ERR_ARGUMENT);
    ok(pp_barrier(port));
}

TEST(all_to_all_with_a_chunk_of_the_wrong_size_fails_on_every_member, .ranks = 4)
{
    static const size_t sizes[][2] = {{0, 1}, {1, 0}, {300 * KIB, 300 * KIB - 1}};
    static uint8_t sent[300 * KIB], received[4][300 * KIB];
    start();
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        pp_group *group = group_of_first(ranks, 0);
        pp_chunk out[4], in[4];
        for (int k = 0; k < ranks; k++) {
            out[k] = (pp_chunk){sent, rank == 1 && k == 2 ? sizes[i][0] : 100};
            in[k] = (pp_chunk){received[k], rank == 2 && k == 1 ? sizes[i][1] : 100};
        }
        collect_fails(PP_ERR_ARGUMENT, "bytes to rank 2, which expects", pp_post_alltoall, group,
                      out, in);
        pp_group_close(group);
    }
}

/* Rank 2 expects `from_1` bytes from rank 1. All other chunks have 8 bytes. */
static pp_status exchange_dense(pp_group *group, size_t from_1)
{
    static uint8_t sent[8], received[MAX_RANKS][9];
    pp_chunk out[MAX_RANKS], in[MAX_RANKS];
    for (int k = 0; k < ranks; k++) {
        out[k] = (pp_chunk){sent, 8};
        in[k] = (pp_chunk){received[k], rank == 2 && k == 1 ? from_1 : 8};
    }
    return collect(pp_post_alltoall, group, out, in);
}

TEST(dense_all_to_all_sends_only_its_chunks, .ranks = 5)
{
    start();
    pp_group *group = group_of_first(ranks, 0);
    const uint64_t before = counter("letters_sent");
    ok(exchange_dense(group, 8));
    assert_int_equal(counter("letters_sent") - before, ranks - 1);
}

TEST(wrong_size_in_a_dense_all_to_all_fails_its_receiver_and_the_group, .ranks = 4)
{
    start();
    pp_group *group = group_of_first(ranks, 0);
    pp_status status = exchange_dense(group, 9);
    if (status == PP_OK && rank != 2)
        status = collect(pp_post_barrier, group);
    check_ending(status, PP_ERR_ARGUMENT, "bytes to rank 2, which expects");
}

TEST(dense_all_to_all_fails_if_one_member_posts_another_collective, .ranks = 5)
{
    start();
    for (int other = 0; other < ranks; other++) {
        pp_group *group = group_of_first(ranks, 0);
        check_ending(rank == other ? collect(pp_post_barrier, group) : exchange_dense(group, 8),
                     PP_ERR_STATE, "barrier");
        meet_making_progress(); /* Or a slow member may be told that the group is closed. */
        pp_group_close(group);
    }
}

TEST(dense_all_to_all_fails_if_a_member_has_closed_the_group, .ranks = 2)
{
    start();
    pp_group *group = group_of_first(ranks, 0);
    if (rank == 1)
        pp_group_close(group);
    else
        check_ending(exchange_dense(group, 8), PP_ERR_PEER_LOST, "has closed this group");
    ok(pp_barrier(port));
}

TEST(members_that_list_each_other_in_different_orders_are_told, .ranks = 3)
{
    start();
    pp_group *group;
    ok(pp_group_open(port, (int[]){rank, (rank + 1) % 3, (rank + 2) % 3}, 3, 0, &group));
    collect_fails(PP_ERR_ARGUMENT, "different orders", pp_post_barrier, group);
    pp_group *survivors;
    fails(PP_ERR_ARGUMENT, "different orders",
          pp_group_shrink(group, &(uint64_t){0}, -1, &survivors));
}

/* ---- Timeouts and losses ---- */

TEST(timeout_names_the_late_member_and_fails_only_that_group, .ranks = 2)
{
    start();
    pp_group *group = group_of_first(2, 0), *other = group_of_first(2, 1);
    if (rank == 0) {
        pp_group_set_timeout(group, 20);
        collect_fails(PP_ERR_TIMEOUT, "rank 1", pp_post_barrier, group);
        pp_group_set_timeout(group, -1);
    }
    check_group_works(other, 5);
    collect_fails(PP_ERR_TIMEOUT, "rank 1", pp_post_barrier, group);
}

static void *map(size_t size)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

TEST(timeout_gets_the_memory_back_from_a_member_that_stops_in_the_middle, .ranks = 2)
{
    const size_t size = 64 * LARGE_COUNT;
    need_one_host();
    start_linked();
    shared[rank] = getpid();
    for (int round = 0; round < 2; round++) {
        struct ending ending = {0};
        pp_group *group = group_of_first(2, 0);
        void *data = map(size);
        const uint64_t sent = counter("letter_bytes");
        meet_making_progress();
        pp_group_set_timeout(group, rank == 0 ? SLOWED(300) : -1);
        ok(round == 0
               ? pp_post_allreduce(group, data, data, size, PP_UINT8, PP_SUM, ending_in(&ending))
               : pp_post_broadcast(group, 1, data, size, ending_in(&ending)));
        if (rank == 1) {
            while (counter("letter_bytes") < sent + size / 8 && !ending.has_come)
                pp_progress(port);
            if (!ending.has_come)
                raise(SIGSTOP);
        }
        assert_int_equal(finish_posted(PP_OK, &ending), PP_ERR_TIMEOUT);
        assert_int_equal(mprotect(data, size, PROT_NONE), 0);
        for (shared[2] += rank; rank == 0 && shared[2] == round; pp_wait(port, 1))
            kill((pid_t)shared[1], SIGCONT);
        pp_group_close(group);
        ok(pp_quiesce(port));
    }
}

TEST(loss_fails_only_the_groups_of_the_lost_member, .ranks = 6)
{
    start();
    pp_group *all = group_of_first(ranks, 0),
             *others = rank < last ? group_of_first(last, 1) : NULL;
    check_group_works(all, LARGE_COUNT);
    meet_making_progress();
    if (rank == last)
        _exit(0);
    collect_fails(PP_ERR_PEER_LOST, "rank 5", pp_post_barrier, all);
    check_group_works(others, LARGE_COUNT);
    pp_group_close(others);
    check_group_works(group_of_first(last, 1), 1);
    close_after_loss();
}
