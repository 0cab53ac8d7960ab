/* What only `ofi:NAME` has to cope with. These are jobs of the conformance suite's kind, and run on
 * the providers of strict.h. */
#include <dlfcn.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "strict.h"
#include "tests/conformance/harness/region.h"

static struct strict_faults *faults(void)
{
    struct strict_faults *found =
        dlsym(dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD), "strict_faults");
    assert_non_null(found);
    return found;
}

static void open_again_with(const char *settings)
{
    close_port();
    ok(pp_open(settings, &port));
}

/* ---- Names ---- */

TEST(unknown_name_gets_a_list_of_what_libfabric_has, .ranks = 2, .settings = "provider=ofi:pigeon")
{
    fails(PP_ERR_PROVIDER, "no provider 'pigeon'", pp_start(port));
    assert_non_null(strstr(pp_last_error(), "ofi:shm"));
    assert_non_null(strstr(pp_last_error(), "ofi:tcp;ofi_rxm"));
}

TEST(ranks_with_different_names_have_no_provider_in_common, .ranks = 2)
{
    open_again_with(rank == 0 ? "provider=ofi:strict-efa" : "provider=ofi:strict-cxi");
    fails(PP_ERR_PROVIDER, "provider=ofi:strict-efa", pp_start(port));
    assert_non_null(strstr(pp_last_error(), "provider=ofi:strict-cxi"));
}

/* ---- Faults of the fabric ---- */

static void lose_the_first_of(int parcels)
{
    start_linked();
    if (rank == 0) {
        faults()->sends_to_lose = 1;
        for (int i = 0; i < parcels; i++)
            send_numbered(port, 1, 100);
    }
    /* Both sleep, and send nothing more. */
    await(traffic->handled == (rank == 0 ? 0 : (uint64_t)parcels));
    if (rank == 1)
        send_numbered(port, 0, 8);
    else
        await(traffic->handled == 1);
    assert_true(counter("failovers") > 0);
}

TEST(lost_message_is_found_by_those_after_it, .ranks = 2, .settings = "coalesce=off")
{
    lose_the_first_of(100);
}

TEST(lost_message_is_found_with_none_after_it, .ranks = 2)
{
    lose_the_first_of(1);
}

TEST(link_is_made_though_its_first_message_is_lost, .ranks = 2)
{
    faults()->sends_to_lose = 1;
    start_linked();
    assert_int_equal(faults()->sends_to_lose, 0);
}

TEST(running_rank_that_the_fabric_does_not_reach_is_lost, .ranks = 4,
     .settings = "connect_timeout=4s")
{
    /* Start-up makes no link between these two. */
    start();
    meet_making_progress();
    if (rank == 1) {
        faults()->sends_to_lose = 1000000;
        send_numbered(port, 2, 8);
        fails(PP_ERR_PEER_LOST, "nothing got through", pp_flush(port));
    }
    meet_making_progress();
    _exit(0);
}

TEST(failed_writes_are_repeated_and_other_links_lose_nothing, .ranks = 6)
{
    start_linked();
    faults()->writes_to_fail = rank == 0 ? 3 : 0;
    for (int i = 0; i < 30; i++)
        post_chunk(port, (rank + 1 + i % 2) % ranks, size_by_path[i % 3]);
    ok(pp_quiesce(port));
    assert_int_equal(traffic->handled, 30);
    assert_int_equal(faults()->writes_to_fail, 0);
}

TEST(refused_registration_fails_the_start_with_its_size, .ranks = 2,
     .settings = "provider=ofi:strict-efa")
{
    faults()->registrations_to_refuse = 1;
    fails(PP_ERR_PROVIDER, "cannot register", pp_start(port));
}

static uint8_t unpinnable[9 * MIB + 5];

PLACER(place_in_unpinnable)
{
    chunks[0].data = unpinnable;
    return PP_OK;
}

TEST(landing_memory_that_cannot_be_pinned_is_reached_by_a_copy, .ranks = 2)
{
    int arrived = 0;
    pp_action action;
    ok(pp_register(port, "placed", count_into, &arrived, &action));
    ok(pp_set_placer(port, action, place_in_unpinnable));
    start_linked();
    if (rank == 1) {
        faults()->unpinnable_start = (uintptr_t)unpinnable;
        faults()->unpinnable_end = (uintptr_t)unpinnable + sizeof unpinnable;
    }
    const size_t sizes[] = {100 * KIB, sizeof unpinnable, sizeof unpinnable};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        if (rank == 0) {
            /* The last parcel loses its link while its bounce buffers are granted. */
            faults()->writes_to_fail = i == 2;
            fill_pattern(unpinnable, sizes[i], i);
            insist(port, pp_post(port, 1, action, NULL, 0, &(pp_chunk){unpinnable, sizes[i]}, 1,
                                 NO_DONE));
        }
        ok(pp_quiesce(port));
        assert_int_equal(arrived, rank == 1 ? i + 1 : 0);
        check_pattern(unpinnable, sizes[i], i);
        meet_making_progress();
    }
}

static void count_own_errors(UNUSED pp_log_level level, UNUSED int source, const char *line,
                             void *user)
{
    *(atomic_int *)user += strstr(line, "ofi:strict-efa itself has failed") != NULL;
}

TEST(survivors_go_on_after_efa_fails_a_handshake_with_a_dead_rank, .ranks = 3,
     .provider = "ofi:strict-efa")
{
    static atomic_int logged;
    close_port();
    ok(pp_open_with_log("log=info", count_own_errors, &logged, &port));
    start_linked();
    if (rank == 2)
        _exit(0);
    faults()->handshakes_to_fail = 2;
    poll_until(logged == 2);
    send_numbered(port, 1 - rank, 8);
    poll_until(traffic->handled == 1);
    close_after_loss();
}

TEST(soft_limit_on_locked_memory_is_raised_before_the_endpoint_opens, .ranks = 2)
{
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_MEMLOCK, &limit), 0);
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){0, limit.rlim_max}), 0);
    start_linked();
    assert_int_equal(getrlimit(RLIMIT_MEMLOCK, &limit), 0);
    assert_int_equal(limit.rlim_cur, limit.rlim_max);
}

/* ---- Puts and gets ---- */

enum { ACCESS = 3 * 1024 * 1024 + 5 };

static void put_and_get_back(const struct region *region, uint8_t *local, uint64_t seed)
{
    fill_pattern(local, ACCESS, seed);
    ok(put_now(&region->of[last], 0, local, ACCESS));
    memset(local, 0, ACCESS);
    ok(get_now(&region->of[last], 0, local, ACCESS));
    check_pattern(local, ACCESS, seed);
}

TEST(puts_and_gets_go_by_rma_and_register_pp_alloc_memory_once, .ranks = 2)
{
    enum { ROUNDS = 8 };
    struct region region;
    uint8_t *local;
    start_linked();
    open_region(&region, FROM_MALLOC, ACCESS, PP_READ | PP_WRITE, NULL, NULL);
    ok(pp_alloc(port, ACCESS, (void **)&local));
    const uint64_t by_rma = counter("rma_bytes"), registrations = counter("registrations");
    for (uint64_t i = 0; rank == 0 && i < ROUNDS; i++)
        put_and_get_back(&region, local, i);
    meet_making_progress();
    assert_true(rank != 0 || counter("rma_bytes") - by_rma == 2 * ROUNDS * ACCESS);
    /* The endpoint registers more send buffers whenever it is short of them. */
    assert_in_range(counter("registrations") - registrations, 0, ROUNDS - 1);
    close_region(&region);
}

TEST(region_gets_a_new_key_after_its_endpoint_was_closed, .ranks = 3)
{
    struct region region;
    start_linked();
    open_region(&region, FROM_MALLOC, ACCESS, PP_READ | PP_WRITE, NULL, NULL);
    for (uint64_t i = 0; rank == 0 && i < 3; i++) {
        const uint64_t by_rma = counter("rma_bytes");
        faults()->writes_to_fail = i > 0;
        put_and_get_back(&region, unpinnable, i);
        assert_int_equal(counter("rma_bytes") - by_rma, 2 * ACCESS);
        assert_int_equal(faults()->writes_to_fail, 0);
    }
    close_region(&region);
}

TEST(access_whose_buffer_cannot_be_pinned_goes_in_frames, .ranks = 2)
{
    struct region region;
    start_linked();
    open_region(&region, FROM_MALLOC, ACCESS, PP_READ | PP_WRITE, NULL, NULL);
    faults()->unpinnable_start = (uintptr_t)unpinnable;
    faults()->unpinnable_end = (uintptr_t)unpinnable + sizeof unpinnable;
    if (rank == 0)
        put_and_get_back(&region, unpinnable, 1);
    close_region(&region);
    assert_int_equal(counter("failovers"), 0);
}

/* ---- Sockets ---- */

/* Stores the ports that this process listens on, and returns how many. */
static size_t find_listeners(uint16_t *ports, size_t most)
{
    size_t count = 0;
    for (int fd = 0; fd < 256 && count < most; fd++) {
        int listens = 0;
        struct sockaddr_in address = {0};
        if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) ==
                0 &&
            listens && getsockname(fd, (void *)&address, &(socklen_t){sizeof address}) == 0 &&
            address.sin_family == AF_INET) {
            assert_int_equal(ntohl(address.sin_addr.s_addr), INADDR_LOOPBACK);
            ports[count++] = ntohs(address.sin_port);
        }
    }
    return count;
}

/* With no root, which would listen too. */
static void start_alone(void)
{
    register_numbered();
    ok(pp_start_with(port, rank, ranks, exchange_outside, NULL));
}

TEST(port_range_covers_the_side_socket_and_the_providers_own, .ranks = 2,
     .settings = "port_range=23400-23499")
{
    uint16_t ports[8] = {0};
    start_alone();
    size_t count = find_listeners(ports, COUNT_OF(ports));
    assert_in_range(count, 2, COUNT_OF(ports));
    for (size_t i = 0; i < count; i++)
        assert_in_range(ports[i], 23400, 23499);
}

static int call_and_say(uint16_t number, size_t size)
{
    const struct sockaddr_in address = {AF_INET, htons(number),
                                        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const uint8_t zeros[256] = {0};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (const void *)&address, sizeof address), 0);
    assert_int_equal(write(fd, zeros, size), size);
    return fd;
}

static bool is_hung_up(int fd)
{
    return poll(&(struct pollfd){fd, POLLRDHUP, 0}, 1, 0) == 1;
}

TEST(side_socket_rejects_unauthenticated_clients_and_keeps_few_slow_ones, .ranks = 2)
{
    uint16_t ports[1] = {0};
    start_alone();
    /* The side socket is opened first. Zeros are a message, but not a greeting. */
    assert_int_equal(find_listeners(ports, 1), 1);
    int without_proof = call_and_say(ports[0], 256), first_slow_client = call_and_say(ports[0], 1);
    poll_until(is_hung_up(without_proof));
    for (int i = 0; i < 80; i++)
        call_and_say(ports[0], 1);
    poll_until(is_hung_up(first_slow_client));
    send_numbered(port, 1 - rank, size_by_path[2]);
    ok(pp_quiesce(port));
    assert_int_equal(traffic->handled, 1);
    assert_int_equal(counter("failovers"), 0);
}

TEST(forked_child_does_not_hide_its_parents_end, .ranks = 2)
{
    start_linked();
    if (rank == 1 && fork() == 0)
        for (int i = 0; i < 120000 && shared[0] == 0; i++)
            pause_ms(1);
    if (rank == 1)
        _exit(0);
    fails(PP_ERR_PEER_LOST, "rank 1", pp_close(port));
    port = NULL;
    shared[0] = 1;
}
