/* Ways to start, failures to start, several ports, and what is left after a close. */
#include <unistd.h>

#include "harness/footprint.h"
#include "harness/harness.h"

static void pass_each_size_to_the_next_rank(void)
{
    const uint64_t before = traffic->handled;
    for (size_t i = 0; i < COUNT_OF(size_by_path); i++)
        send_numbered(port, (rank + 1) % ranks, size_by_path[i]);
    await(traffic->handled == before + COUNT_OF(size_by_path));
}

TEST(program_with_no_launcher_is_a_job_of_one, .ranks = 1)
{
    close_port();
    unsetenv("PP_RANK");
    unsetenv("PP_SIZE");
    unsetenv("PP_ROOT");
    unsetenv("PP_SECRET");
    ok(pp_open(NULL, &port));
    start();
    assert_int_equal(pp_lane_count(port), 1);
    pass_each_size_to_the_next_rank();
}

TEST(open_and_close_before_the_start_need_no_other_rank, .ranks = 2)
{
    if (rank == 1) {
        register_numbered();
        close_port();
    }
    meet();
    assert_int_equal(port != NULL, rank == 0);
}

TEST(rank_that_never_arrives_is_named_in_a_timeout, .ranks = 4)
{
    /* Rank 0 has the patience to see the others arrive, and they to hear its verdict. */
    close_port();
    ok(pp_open(rank == 0 ? "bootstrap_timeout=4s" : NULL, &port));
    meet();
    if (rank != 2) {
        fails(PP_ERR_BOOTSTRAP, "rank 2", pp_start(port));
        assert_non_null(strstr(pp_last_error(), "PP_BOOTSTRAP_TIMEOUT"));
        fails(PP_ERR_STATE, "", pp_start(port));
        fails(PP_ERR_STATE, "", pp_barrier(port));
    }
    meet();
}

static pthread_t starting_thread;
static bool starting;

static pp_status checked_exchange(const void *mine, void *everyones, size_t size, void *user)
{
    assert_true(starting && pthread_equal(pthread_self(), starting_thread));
    assert_ptr_equal(user, &starting);
    shared[rank] = (shared[rank] * 31 + (long)size) % 1000003;
    return exchange_outside(mine, everyones, size, NULL);
}

static pp_status start_with_checked_exchange(void)
{
    starting_thread = pthread_self();
    starting = true;
    pp_status status = pp_start_with(port, rank, ranks, checked_exchange, &starting);
    starting = false;
    meet();
    assert_int_equal(shared[rank], shared[0]);
    return status;
}

TEST(start_with_uses_the_programs_exchange_and_no_launcher, .ranks = UP_TO(3))
{
    close_port();
    setenv("PP_RANK", "6", 1);
    setenv("PP_SIZE", "7", 1);
    setenv("PP_SECRET", rank == 0 ? "one" : "another", 1);
    ok(pp_open(NULL, &port));
    register_numbered();
    ok(start_with_checked_exchange());
    assert_int_equal(pp_rank(port), rank);
    assert_int_equal(pp_size(port), ranks);
    pass_each_size_to_the_next_rank();
}

TEST(start_with_fails_on_every_rank_in_step, .ranks = 3)
{
    close_port();
    ok(pp_open(rank == 1 ? "provider=self" : NULL, &port));
    assert_int_not_equal(start_with_checked_exchange(), PP_OK);
    assert_non_null(strstr(pp_last_error(), "provider"));
}

static pp_status broken_exchange(UNUSED const void *mine, UNUSED void *everyones,
                                 UNUSED size_t size, UNUSED void *user)
{
    return PP_ERR_BOOTSTRAP;
}

TEST(start_with_reports_a_bad_rank_or_a_failed_exchange, .ranks = 1)
{
    fails(PP_ERR_ARGUMENT, "rank", pp_start_with(port, 2, 2, broken_exchange, NULL));
    close_port();
    ok(pp_open(NULL, &port));
    fails(PP_ERR_BOOTSTRAP, "exchange", pp_start_with(port, 0, 2, broken_exchange, NULL));
}

TEST(two_ports_of_a_process_keep_their_traffic_apart, .ranks = UP_TO(2))
{
    pp_port *other;
    pp_action same_name;
    int handled = 0;
    ok(pp_open(NULL, &other));
    ok(pp_register(other, "numbered", count_into, &handled, &same_name));
    start();
    ok(pp_start(other));

    ok(pp_send(other, last - rank, same_name, "other", 5));
    ok(pp_flush(other));
    pass_each_size_to_the_next_rank();
    ok(pp_quiesce(port));
    ok(pp_close(other));
    assert_int_equal(handled, 1);
    pass_each_size_to_the_next_rank();
}

TEST(abort_ends_every_rank_with_its_code, .ranks = UP_TO(4), .exit_code = 42)
{
    start_linked();
    if (rank == last / 2)
        pp_abort(port, 42);
    /* Neither a rank inside the library nor one outside it goes on. */
    if (rank == 0)
        pp_barrier(port);
    for (HERE("waiting to be ended");;)
        pause();
}

/* ---- Leaks ---- */

/* A shared mapping whose file has a name would outlive a rank that is killed. libfabric's shm
 * needs the names, and the harness checks that they are gone after a close. */
static size_t shared_mappings(void)
{
    size_t count = 0;
    char line[1024];
    FILE *maps = fopen("/proc/self/maps", "r");
    assert_non_null(maps);
    while (fgets(line, sizeof line, maps))
        if (strstr(line, " rw-s ")) {
            if (!strstr(line, "(deleted)") && !strstr(line, "/dev/infiniband/") &&
                strcmp(provider, "ofi:shm") != 0)
                fail_msg("a shared file has a name: %s", line);
            count++;
        }
    fclose(maps);
    return count;
}

HANDLER(keep_for_ever)
{
    const pp_parcel *kept;
    ok(pp_keep(lane, parcel, &kept));
}

static void live_once(void)
{
    ok(pp_open("rendezvous_threshold=8K", &port));
    start();
    for (size_t size = 10; size <= 10000; size *= 10)
        post_chunk(port, last - rank, size);
    post_chunk(port, last - rank, 6000);
    shared_mappings();
    close_port();
}

TEST(nothing_leaks_over_200_opens_and_closes, .ranks = UP_TO(2))
{
    close_port();
    traffic->then = keep_for_ever;
    /* rdma-core keeps the devices open from their first use on. */
    if (strstr(provider, "verbs"))
        live_once();
    const size_t descriptors = footprint_now().descriptors, mappings = shared_mappings();
    /* libc and libfabric fill some caches of their own at first. */
    for (int i = 0; i < (is_small ? 3 : 10); i++)
        live_once();
    const struct footprint before = footprint_now();

    for (int i = 0; i < (is_small ? 5 : SCALED(200)); i++)
        live_once();
    const struct footprint after = footprint_now();
    assert_int_equal(after.descriptors, descriptors);
    assert_int_equal(shared_mappings(), mappings);
    /* A joined thread is listed until the kernel has finished with it. */
    while (HERE("await the ends of the joined threads"), footprint_now().threads > before.threads)
        pause_ms(1);

    /* libfabric 1.17 loses 32 bytes with each endpoint, which is about 7 KiB here. It is
     * LeakSanitizer that sees a single byte of ours. */
    const size_t names = strcmp(provider, "ofi:shm") == 0 ? 200 * 288 : 0; /* Kept until exit. */
    assert_in_range(after.heap, 0, before.heap + names + 48 * KIB);
}
