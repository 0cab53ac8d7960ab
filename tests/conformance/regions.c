/* Making regions and memory for them, and the accesses that a region refuses. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "harness/region.h"

enum { SIZE = 20000 };
static uint8_t local[SIZE];

SIGNAL(never)
{
    fail_msg("a refused access signalled");
}

/* Parcels and accesses still work, and no link was dropped. */
static void check_traffic_goes_on(void)
{
    struct region region;
    open_region(&region, FROM_MALLOC, SIZE, PP_WRITE, NULL, NULL);
    fill_pattern(local, SIZE, 5);
    ok(put_now(&region.of[last - rank], 0, local, SIZE));
    send_numbered(port, last - rank, 8);
    ok(pp_quiesce(port));
    assert_int_equal(traffic->handled, 1);
    check_pattern(region.data, SIZE, 5);
    assert_int_equal(counter("failovers"), 0);
    close_region(&region);
}

static void check_all_are_refused(const pp_remote *remote, uint64_t offset, const char *words)
{
    fill_pattern(local, SIZE, 1);
    for (size_t size = 8; size < SIZE; size *= 40) {
        fails(PP_ERR_ACCESS, words, put_now(remote, offset, local, size));
        fails(PP_ERR_ACCESS, words, get_now(remote, offset, local, size));
        fails(PP_ERR_ACCESS, words, signal_now(remote, offset, local, size, 1));
    }
    fails(PP_ERR_ACCESS, words, atomic_now(remote, offset, PP_ATOMIC_SWAP, 1, 0, (void *)local));
    check_pattern(local, SIZE, 1);
}

TEST(access_out_of_bounds_is_refused, .ranks = UP_TO(2))
{
    start();
    struct region region;
    open_region(&region, FROM_MALLOC, SIZE, PP_READ | PP_WRITE, never, NULL);
    const pp_remote *other = &region.of[last - rank];
    const uint64_t offsets[] = {SIZE - 7,          SIZE,           UINT64_C(1) << 32,
                                UINT64_C(1) << 59, UINT64_MAX - 7, UINT64_MAX};
    for (size_t i = 0; i < COUNT_OF(offsets); i++)
        check_all_are_refused(other, offsets[i], "outside");
    fails(PP_ERR_ACCESS, "outside", put_now(other, 8, local, SIZE_MAX - 7));
    fails(PP_ERR_ACCESS, "outside", pp_put_signal(port, other, SIZE, local, 1, 0, NO_DONE));
    check_traffic_goes_on();
    check_zeros(region.data, SIZE);
    close_region(&region);
}

TEST(access_against_the_rights_is_refused, .ranks = UP_TO(2))
{
    start();
    struct region readable, writable;
    open_region(&readable, FROM_PP_ALLOC, SIZE, PP_READ, never, NULL);
    open_region(&writable, FROM_MALLOC, SIZE, PP_WRITE, NULL, NULL);
    const pp_remote *to_read = &readable.of[last - rank], *to_write = &writable.of[last - rank];
    for (size_t size = 0; size <= SIZE; size += SIZE / 2) {
        fill_pattern(local, SIZE, 1);
        fails(PP_ERR_ACCESS, "PP_WRITE", put_now(to_read, 0, local, size));
        fails(PP_ERR_ACCESS, "PP_WRITE", signal_now(to_read, 0, local, size, 0));
        fails(PP_ERR_ACCESS, "on_signal", signal_now(to_write, 0, local, size, 0));
        fails(PP_ERR_ACCESS, "PP_READ", get_now(to_write, 0, local, size));
        ok(get_now(to_read, 0, local, size));
        check_zeros(local, size);
    }
    fails(PP_ERR_ACCESS, "PP_WRITE", atomic_now(to_read, 0, PP_ATOMIC_ADD, 1, 0, NULL));
    check_traffic_goes_on();
    check_zeros(readable.data, SIZE);
    check_zeros(writable.data, SIZE);
    close_region(&readable);
    close_region(&writable);
}

TEST(remote_with_any_bit_damaged_is_refused, .ranks = UP_TO(2))
{
    start();
    struct region region;
    open_region(&region, FROM_MALLOC, SIZE, PP_READ | PP_WRITE, never, NULL);
    for (size_t bit = 0; bit < 8 * sizeof(pp_remote); bit++) {
        pp_remote damaged = region.of[last - rank];
        damaged.opaque[bit / 64] ^= UINT64_C(1) << bit % 64;
        fails(PP_ERR_ACCESS, "damaged", pp_put(port, &damaged, 0, "damage", 6, NO_DONE));
        fails(PP_ERR_ACCESS, "damaged", pp_put_signal(port, &damaged, 0, "damage", 6, 0, NO_DONE));
        fails(PP_ERR_ACCESS, "damaged", pp_withdraw(port, &damaged));
    }
    check_all_are_refused(&(pp_remote){{0}}, 0, "damaged");
    check_traffic_goes_on();
    check_zeros(region.data, SIZE);
    close_region(&region);
}

TEST(remote_of_another_job_is_refused, .ranks = UP_TO(2))
{
    struct region earlier, later;
    start();
    open_region(&earlier, FROM_PP_ALLOC, SIZE, PP_READ | PP_WRITE, never, NULL);
    close_port();
    meet();

    /* The same program once more, so that all else about the two regions is equal. */
    ok(pp_open(NULL, &port));
    start();
    open_region(&later, FROM_PP_ALLOC, SIZE, PP_READ | PP_WRITE, never, NULL);
    check_all_are_refused(&earlier.of[last - rank], 0, "another job");
    fails(PP_ERR_ACCESS, "no such region", pp_withdraw(port, &earlier.of[rank]));
    check_traffic_goes_on();
    check_zeros(later.data, SIZE);
    close_region(&later);
}

TEST(access_after_withdrawal_is_refused, .ranks = UP_TO(2))
{
    start();
    for (int round = 0; round < 4; round++) {
        struct region region;
        open_region(&region, round % 2 ? FROM_PP_ALLOC : FROM_MALLOC, SIZE, PP_READ | PP_WRITE,
                    never, NULL);
        const pp_remote *other = &region.of[last - rank];
        if (round >= 2)
            ok(get_now(other, 0, local, SIZE));
        ok(pp_barrier(port));
        ok(pp_withdraw(port, &region.of[rank]));
        fails(PP_ERR_ACCESS, "revoked already", pp_withdraw(port, &region.of[rank]));
        ok(pp_barrier(port));
        check_all_are_refused(other, 0, "revoked");
        fails(PP_ERR_ACCESS, "revoked", put_now(other, 0, NULL, 0));
        ok(pp_barrier(port));
        check_zeros(region.data, SIZE);
        free_region(&region);
    }
}

TEST(failure_with_no_done_is_logged, .ranks = UP_TO(2))
{
    start();
    struct region region;
    open_region(&region, FROM_MALLOC, SIZE, PP_WRITE, NULL, NULL);
    close_region(&region);
    ok(pp_barrier(port));

    FILE *log = tmpfile();
    const int saved = dup(STDERR_FILENO);
    dup2(fileno(log), STDERR_FILENO);
    ok(pp_put(port, &region.of[last - rank], 0, local, 8, NO_DONE));
    ok(pp_put(port, &region.of[last - rank], 0, local, SIZE, NO_DONE));
    fails(PP_ERR_ACCESS, "2 failed", pp_quiesce(port));
    fails(PP_ERR_ACCESS, "revoked", put_now(&region.of[last - rank], 0, local, 8));
    dup2(saved, STDERR_FILENO);
    close(saved);

    rewind(log);
    int lines = 0;
    for (char line[512]; fgets(line, sizeof line, log); lines++)
        assert_non_null(strstr(line, "no such region"));
    assert_int_equal(lines, 2);
    fclose(log);
}

TEST(new_mapping_at_the_same_address_is_the_one_that_is_used, .ranks = UP_TO(2))
{
    const size_t size = 256 * KIB;
    uint8_t *place = NULL;
    start();
    for (uint64_t round = 0; round < 4; round++) {
        /* One half is the region, and the other the local side of the transfers. */
        uint8_t *pages = mmap(place, 2 * size, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0), -1, 0);
        assert_true(pages != MAP_FAILED && (!place || pages == place));
        place = pages;
        pp_remote mine, all[2];
        ok(pp_expose(port, pages, size, PP_READ | PP_WRITE, NULL, NULL, &mine));
        ok(pp_allgather(port, &mine, all, sizeof mine));
        fill_pattern(pages + size, size, round);
        ok(put_now(&all[last - rank], 0, pages + size, size));
        ok(get_now(&all[last - rank], 0, memset(pages + size, 0, size), size));
        ok(pp_barrier(port));
        check_pattern(pages, size, round);
        check_pattern(pages + size, size, round);
        ok(pp_withdraw(port, &mine));
        /* This drops the pages, and leaves no hole for another thread's mapping. */
        assert_ptr_equal(
            mmap(pages, 2 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
            pages);
    }
}

TEST(expose_and_the_accesses_check_their_arguments, .ranks = 1)
{
    pp_remote remote;
    fails(PP_ERR_STATE, "pp_start", pp_expose(port, local, 8, PP_READ, NULL, NULL, &remote));
    assert_int_equal(pp_signal_bits(port, 0), -1);
    start();
    assert_int_equal(pp_signal_bits(port, 1), -1);
    fails(PP_ERR_ARGUMENT, "rights", pp_expose(port, local, 8, 4, NULL, NULL, &remote));
    fails(PP_ERR_ARGUMENT, "NULL", pp_expose(port, NULL, 8, PP_READ, NULL, NULL, &remote));
    fails(PP_ERR_ARGUMENT, "end of",
          pp_expose(port, local, SIZE_MAX, PP_READ, NULL, NULL, &remote));
    fails(PP_ERR_ARGUMENT, "place", pp_expose(port, local, 8, PP_READ, NULL, NULL, NULL));
    ok(pp_expose(port, local, 8, PP_READ | PP_WRITE, never, NULL, &remote));
    fails(PP_ERR_ARGUMENT, "NULL", pp_put(NULL, &remote, 0, local, 8, NO_DONE));
    fails(PP_ERR_ARGUMENT, "NULL", pp_put_signal(port, NULL, 0, local, 8, 0, NO_DONE));
    fails(PP_ERR_ARGUMENT, "NULL", pp_put_signal(port, &remote, 0, NULL, 8, 0, NO_DONE));
    fails(PP_ERR_ARGUMENT, "NULL", pp_get(port, &remote, 0, NULL, 8, NO_DONE));
    fails(PP_ERR_ARGUMENT, "NULL", pp_revoke(port, NULL, NO_DONE));
}

TEST(pp_alloc_gives_zeros_and_pp_free_takes_them_back, .ranks = 1)
{
    void *blocks[2000];
    fails(PP_ERR_MEMORY, "more than", pp_alloc(port, SIZE_MAX, &blocks[0]));
    assert_null(blocks[0]);
    fails(PP_ERR_ARGUMENT, "place", pp_alloc(port, 8, NULL));
    pp_free(port, NULL);
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        ok(pp_alloc(port, i % 3 * 3000, &blocks[i]));
        check_zeros(blocks[i], i % 3 * 3000);
        memset(blocks[i], 1, i % 3 * 3000);
        if (i % 2)
            pp_free(port, blocks[i]);
    }

    void *large;
    ok(pp_alloc(port, 16 * MIB, &large));
    memset(large, 1, 16 * MIB);
    size_t before = kernel_figure("/proc/self/status", "RssShmem:");
    pp_free(port, large);
    /* With no call of the library's. */
    while (HERE("await the release"),
           kernel_figure("/proc/self/status", "RssShmem:") + 15 * MIB > before)
        pause_ms(1);
    close_port();
    assert_int_equal(msync(blocks[0], 1, MS_ASYNC), -1);
}

TEST(memory_that_is_freed_while_exposed_lasts_until_it_is_revoked, .ranks = UP_TO(2))
{
    start();
    uint8_t *block;
    ok(pp_alloc(port, 2 * SIZE, (void **)&block));
    fill_pattern(block + 5001, SIZE, 4);
    pp_remote mine, all[2];
    ok(pp_expose(port, block + 5001, SIZE, PP_READ, NULL, NULL, &mine));
    pp_free(port, block);
    ok(pp_allgather(port, &mine, all, sizeof mine));
    ok(get_now(&all[last - rank], 0, local, SIZE));
    check_pattern(local, SIZE, 4);
    ok(pp_barrier(port));
    /* This works only on shared memory. A test of whether the address is mapped at all would race
     * with a thread that is still starting, whose own mappings may take the address. */
    assert_int_equal(madvise(block, 1, MADV_REMOVE), 0);
    ok(pp_withdraw(port, &mine));
    assert_int_equal(madvise(block, 1, MADV_REMOVE), -1);
}

TEST(pp_alloc_works_under_a_limit_on_the_size_of_files, .ranks = UP_TO(2))
{
    start_linked();
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB, MIB}), 0);
    struct region region;
    open_region(&region, FROM_PP_ALLOC, 2 * MIB, PP_WRITE, NULL, NULL);
    fill_pattern(local, SIZE, 6);
    ok(put_now(&region.of[last - rank], MIB, local, SIZE));
    ok(pp_barrier(port));
    check_pattern(region.data + MIB, SIZE, 6);
    close_region(&region);
}

/* The reader maps the owner's memory in windows of 16 MiB, which these regions cross and share. */
TEST(regions_that_share_mappings_outlive_each_other, .ranks = UP_TO(2))
{
    enum { COUNT = 12 };
    pp_remote mine[COUNT], all[2][COUNT];
    uint8_t *block, bytes[SIZE];
    start();
    ok(pp_alloc(port, (COUNT + 1) * 8 * MIB, (void **)&block));
    for (size_t i = 0; i < COUNT; i++)
        ok(pp_expose(port, block + (i + 1) * 8 * MIB - SIZE / 2, SIZE, PP_WRITE, NULL, NULL,
                     &mine[i]));
    ok(pp_allgather(port, mine, all, sizeof mine));
    for (size_t first = 0; first < COUNT; first++) {
        for (size_t i = first; i < COUNT; i++) {
            fill_pattern(bytes, SIZE, first + i);
            ok(put_now(&all[last - rank][i], 0, bytes, SIZE));
        }
        ok(pp_quiesce(port));
        for (size_t i = first; i < COUNT; i++)
            check_pattern(block + (i + 1) * 8 * MIB - SIZE / 2, SIZE, first + i);
        ok(pp_withdraw(port, &mine[first]));
        ok(pp_barrier(port));
    }
}
