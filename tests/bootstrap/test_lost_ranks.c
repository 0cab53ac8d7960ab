/* The table of lost ranks, which the lanes and the failure detector share. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/lost_ranks.h"

enum { SIZE = 1000, WRITERS = 4 };

static void count_call(void *calls)
{
    ++*(_Atomic int *)calls;
}

static void each_set_keeps_its_own_order_and_the_first_reason(void **state)
{
    (void)state;
    struct ppi_lost_ranks *table = ppi_lost_ranks_create(SIZE);
    ppi_lost_ranks_add(table, PPI_GONE_RANKS, 7, 100, "closed");
    ppi_lost_ranks_add(table, PPI_FAILED_RANKS, 3, 200, "crashed");
    ppi_lost_ranks_add(table, PPI_FAILED_RANKS, 7, 300, "crashed later");
    assert_int_equal(ppi_lost_ranks_count(table, PPI_GONE_RANKS), 2);
    assert_int_equal(ppi_lost_ranks_at(table, PPI_GONE_RANKS, 0), 7);
    assert_int_equal(ppi_lost_ranks_at(table, PPI_FAILED_RANKS, 0), 3);
    assert_int_equal(ppi_lost_ranks_at(table, PPI_FAILED_RANKS, 1), 7);
    assert_string_equal(ppi_lost_ranks_reason(table, 7), "closed");
    assert_int_equal(ppi_lost_ranks_first_time(table), 100);
    ppi_lost_ranks_release(table);
}

static void a_declaration_is_final_and_outlives_the_first_owner(void **state)
{
    (void)state;
    struct ppi_lost_ranks *table = ppi_lost_ranks_retain(ppi_lost_ranks_create(SIZE));
    ppi_lost_ranks_declare(table, 5, 2);
    ppi_lost_ranks_release(table);
    ppi_lost_ranks_declare(table, 5, 4);
    assert_int_equal(ppi_lost_ranks_cause(table, 5), 2);
    assert_int_equal(ppi_lost_ranks_count(table, PPI_DECLARED_RANKS), 1);
    assert_false(ppi_lost_ranks_has(table, PPI_GONE_RANKS, 5));
    ppi_lost_ranks_release(table);
}

static void *add_every_rank(void *table)
{
    for (int rank = 0; rank < SIZE; rank++)
        ppi_lost_ranks_add(table, PPI_FAILED_RANKS, rank, 0, "crashed");
    return NULL;
}

static void racing_writers_add_each_rank_once_and_notify_once(void **state)
{
    (void)state;
    struct ppi_lost_ranks *table = ppi_lost_ranks_create(SIZE);
    _Atomic int calls = 0;
    ppi_lost_ranks_notify(table, count_call, &calls);
    pthread_t writers[WRITERS];
    for (int i = 0; i < WRITERS; i++)
        assert_int_equal(pthread_create(&writers[i], NULL, add_every_rank, table), 0);
    for (uint32_t seen = 0; seen < SIZE;)
        for (; seen < ppi_lost_ranks_count(table, PPI_FAILED_RANKS); seen++) {
            assert_int_equal(ppi_lost_ranks_at(table, PPI_FAILED_RANKS, seen), seen);
            assert_string_equal(ppi_lost_ranks_reason(table, (int)seen), "crashed");
        }
    for (int i = 0; i < WRITERS; i++)
        pthread_join(writers[i], NULL);
    assert_int_equal(calls, SIZE);
    ppi_lost_ranks_release(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_set_keeps_its_own_order_and_the_first_reason),
        cmocka_unit_test(a_declaration_is_final_and_outlives_the_first_owner),
        cmocka_unit_test(racing_writers_add_each_rank_once_and_notify_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
