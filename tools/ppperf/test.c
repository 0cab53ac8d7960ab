/* The list of tests. */
#include "test.h"

#include <stddef.h>
#include <string.h>

const struct test *const all_tests[] = {&am_lat,
                                        &am_bw,
                                        &call_lat,
                                        &signal_lat,
                                        &put_lat,
                                        &put_bw,
                                        &get,
                                        &get_bw,
                                        &add_lat,
                                        &add_mr,
                                        &fadd,
                                        &swap,
                                        &cswap,
                                        &barrier,
                                        &broadcast,
                                        &allgather,
                                        &allreduce,
                                        &alltoall,
                                        &group_barrier,
                                        &group_broadcast,
                                        &group_reduce,
                                        &group_allreduce,
                                        &group_reduce_scatter,
                                        &group_allgather,
                                        &group_alltoall,
                                        NULL};

const struct alias all_aliases[] = {
    {"ucp_am_lat", &am_lat, NULL},
    {"ucp_am_bw", &am_bw, NULL},
    {"ucp_put_lat", &put_lat, NULL},
    {"ucp_put_bw", &put_bw, NULL},
    {"ucp_get", &get, NULL},
    {"ucp_get_bw", &get_bw, NULL},
    {"ucp_add_lat", &add_lat, NULL},
    {"ucp_add", &add_mr, NULL},
    {"ucp_add_mr", &add_mr, NULL},
    {"ucp_fadd", &fadd, NULL},
    {"ucp_swap", &swap, NULL},
    {"ucp_cswap", &cswap, NULL},
    {"tag_lat", &am_lat, "tag matching"},
    {"tag_bw", &am_bw, "tag matching"},
    {"tag_sync_lat", &am_lat, "synchronous sends"},
    {"tag_sync_bw", &am_bw, "synchronous sends"},
    {"stream_lat", &am_lat, "byte streams"},
    {"stream_bw", &am_bw, "byte streams"},
    {0},
};

const struct test *find_test(const char *name, const struct alias **alias)
{
    for (*alias = all_aliases; (*alias)->name; ++*alias)
        if (strcmp((*alias)->name, name) == 0)
            return (*alias)->test;
    *alias = NULL;
    for (const struct test *const *test = all_tests; *test; test++)
        if (strcmp((*test)->name, name) == 0)
            return *test;
    return NULL;
}

const char *other_than_a_word(uint64_t size)
{
    return size == sizeof(uint64_t) ? NULL : "8";
}

const char *any_data(uint64_t size)
{
    return size == 0 ? NULL : "0";
}
