/* What only an RDMA device has: receives that can run dry, pinned memory and completion queues. */
#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <rdma/fi_domain.h>
#include <rdma/rdma_cma.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "harness/region.h"

#define VERBS_TEST(promise, ...) TEST(promise, .provider = "verbs", .ranks = 2, __VA_ARGS__)

/* ---- Receives ---- */

/* How often a device of this host had no receive for what came. Soft-RoCE's name, then mlx5's. */
static uint64_t times_run_dry(void)
{
    glob_t found;
    assert_int_equal(
        glob("/sys/class/infiniband/*/ports/*/hw_counters/{send_rnr_err,out_of_buffer}", GLOB_BRACE,
             NULL, &found),
        0);
    pause_ms(20); /* The kernel repeats its last answer for 10 ms. */
    uint64_t total = 0;
    for (size_t i = 0; i < found.gl_pathc; i++)
        total += kernel_figure(found.gl_pathv[i], "") / KIB;
    globfree(&found);
    return total;
}

SIGNAL(count_signal)
{
    ++*(int *)user;
}

VERBS_TEST(receives_never_run_dry_under_a_rank_that_is_busy, .settings = "coalesce=off")
{
    enum { EACH = 300 };
    int signals = 0;
    struct region region;
    start_linked();
    open_region(&region, FROM_MALLOC, KIB, PP_WRITE, count_signal, &signals);
    ok(signal_now(&region.of[1 - rank], 0, "", 1, 0));
    meet_making_progress();
    const uint64_t before = times_run_dry();

    /* Signals alone, which carry no credits back, and then among frames. */
    for (int i = 0; i < 2 * EACH; i++) {
        if (i % 200 == 100 * rank)
            pause_ms(100);
        insist(port, pp_put_signal(port, &region.of[1 - rank], 0, "", 1, 1, NO_DONE));
        if (i >= EACH)
            send_numbered(port, 1 - rank, 8);
    }
    close_region(&region);
    assert_int_equal(signals, 1 + 2 * EACH);
    assert_int_equal(traffic->handled, EACH);
    assert_int_equal(times_run_dry(), before);
}

/* ---- Registration ---- */

enum { LARGE = 1024 * 1024, BUFFERS = 512 * 1024 /* What links may pin meanwhile. */ };

static size_t pinned(void)
{
    return kernel_figure("/proc/self/status", "VmPin:");
}

static void *map_pattern(void *at, uint64_t seed)
{
    void *data = mmap(at, LARGE, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
    assert_ptr_not_equal(data, MAP_FAILED);
    fill_pattern(data, LARGE, seed);
    return data;
}

/* A key is dead once its pages are no longer pinned. */
static void move_through_new_mappings_at_the_same_addresses(bool protects_source)
{
    start_linked();
    const size_t before = pinned();
    void *data = NULL;
    for (uint64_t round = 1; round <= 2; round++) {
        data = map_pattern(data, round + 10 * (uint64_t)rank);
        pp_remote remote = {0};
        if (rank == 0)
            ok(pp_expose(port, data, LARGE, PP_WRITE, NULL, NULL, &remote));
        else if (protects_source)
            assert_int_equal(mprotect(data, LARGE, PROT_READ), 0);
        ok(pp_broadcast(port, 0, &remote, sizeof remote));
        if (rank == 1)
            ok(put_now(&remote, 0, data, LARGE));
        ok(pp_barrier(port));
        check_pattern(data, LARGE, round + 10);
        if (rank == 0) {
            assert_true(pinned() >= before + LARGE);
            ok(pp_withdraw(port, &remote));
        }
        /* libfabric asks to write all that it registers, so a read-only source is staged. */
        if (rank == 0 || !protects_source)
            assert_in_range(pinned(), before, before + BUFFERS);
    }
}

VERBS_TEST(keys_die_and_new_mappings_are_what_moves, .settings = "min_stripe_size=1M")
{
    move_through_new_mappings_at_the_same_addresses(true);
}

/* As an MPI does, on a domain of its own. A cached registration stays pinned after its close. */
VERBS_TEST(libfabric_keeps_its_cache_for_the_rest_of_the_process, .settings = "")
{
    move_through_new_mappings_at_the_same_addresses(false);
    void *library = dlopen("libfabric.so.1", RTLD_NOW);
    __typeof__(fi_getinfo) *get_info;
    __typeof__(fi_freeinfo) *free_info;
    __typeof__(fi_fabric) *open_fabric;
    memcpy(&get_info, &(void *){dlsym(library, "fi_getinfo")}, sizeof get_info);
    memcpy(&free_info, &(void *){dlsym(library, "fi_freeinfo")}, sizeof free_info);
    memcpy(&open_fabric, &(void *){dlsym(library, "fi_fabric")}, sizeof open_fabric);
    const struct fi_info hints = {
        .mode = FI_RX_CQ_DATA,
        .ep_attr = &(struct fi_ep_attr){.type = FI_EP_MSG},
        .domain_attr = &(struct fi_domain_attr){.mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR |
                                                           FI_MR_ALLOCATED | FI_MR_PROV_KEY},
        .fabric_attr = &(struct fi_fabric_attr){.prov_name = (char[]){"verbs"}},
    };
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_mr *registration;
    assert_int_equal(get_info(FI_VERSION(1, 17), NULL, NULL, 0, &hints, &info), 0);
    assert_int_equal(open_fabric(info->fabric_attr, &fabric, NULL), 0);
    assert_int_equal(fi_domain(fabric, info, &domain, NULL), 0);
    const size_t before = pinned();
    assert_int_equal(
        fi_mr_reg(domain, map_pattern(NULL, 1), LARGE, FI_SEND, 0, 0, 0, &registration, NULL), 0);
    fi_close(&registration->fid);
    assert_true(pinned() >= before + LARGE);
    fi_close(&domain->fid);
    fi_close(&fabric->fid);
    free_info(info);
}

VERBS_TEST(block_of_pp_alloc_stays_registered_until_it_is_freed, .settings = "qps_per_peer=1")
{
    enum { PART = 100 * 1000 };
    struct region region;
    start_linked();
    open_region(&region, FROM_MALLOC, PART, PP_READ | PP_WRITE, NULL, NULL);
    ok(put_now(&region.of[1 - rank], 0, region.data, 8));
    meet_making_progress();
    const size_t before = pinned();

    uint8_t *block;
    ok(pp_alloc(port, LARGE, (void **)&block));
    for (uint64_t i = 0; i < 3; i++) {
        fill_pattern(block + i * PART, PART, i);
        ok(put_now(&region.of[1 - rank], 0, block + i * PART, PART));
        ok(get_now(&region.of[1 - rank], 0, block + LARGE - PART, PART));
        check_pattern(block + LARGE - PART, PART, i);
        assert_in_range(pinned(), before + LARGE, before + LARGE + BUFFERS);
    }
    pp_free(port, block);
    poll_until(pinned() < before + LARGE);
    close_region(&region);
}

/* ---- The limit on locked memory ---- */

static void become_a_user_with(rlim_t limit)
{
    /* The library is to raise the soft one. */
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){0, limit}), 0);
    if (geteuid() == 0)
        assert_int_equal(setuid(NOBODY), 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

VERBS_TEST(transfers_far_above_a_low_limit_on_locked_memory_work, .settings = "qps_per_peer=2")
{
    enum { SIZE = 2 * LARGE };
    become_a_user_with(LARGE);
    start_linked();
    post_chunk(port, 1 - rank, SIZE);
    ok(pp_quiesce(port));
    assert_int_equal(traffic->handled, 1);

    struct region region;
    open_region(&region, FROM_MALLOC, rank == 0 ? SIZE : 8, PP_READ | PP_WRITE, NULL, NULL);
    uint8_t *bytes = allocate(LARGE);
    if (rank == 1) {
        fill_pattern(bytes, LARGE, 1);
        ok(put_now(&region.of[0], 0, bytes, LARGE));
    }
    ok(pp_barrier(port));
    if (rank == 0)
        check_pattern(region.data, LARGE, 1);
    close_region(&region);
    free(bytes);
}

VERBS_TEST(local_side_that_cannot_be_registered_is_staged, .settings = "qps_per_peer=1")
{
    struct region region;
    if (rank == 1)
        become_a_user_with(LARGE);
    start_linked();
    open_region(&region, FROM_MALLOC, rank == 0 ? LARGE : 8, PP_READ | PP_WRITE, NULL, NULL);
    if (rank == 1) {
        void *bytes = map_pattern(NULL, 1);
        ok(put_now(&region.of[0], 0, bytes, LARGE));
        ok(get_now(&region.of[0], 0, map_pattern(bytes, 2), LARGE));
        check_pattern(bytes, LARGE, 1);
        assert_true(counter("rma_bytes") >= 2 * (uint64_t)LARGE);
    }
    close_region(&region);
}

VERBS_TEST(rails_share_the_limit_on_locked_memory, .settings = "devices=rxe0,rxe1 qps_per_peer=1")
{
    enum { SHARE = LARGE / 8 / 2 };
    become_a_user_with(LARGE);
    start_linked();
    post_chunk(port, 1 - rank, LARGE);
    ok(pp_quiesce(port));
    assert_true(counter("stripes") >= LARGE / (SHARE + 8 * KIB));
}

VERBS_TEST(cached_registrations_are_evicted_to_stay_within_their_share,
           .settings = "qps_per_peer=1")
{
    enum { PART = LARGE / 4, BLOCKS = 12 };
    struct region region;
    become_a_user_with(8 * MIB);
    start_linked();
    open_region(&region, FROM_MALLOC, PART, PP_READ | PP_WRITE, NULL, NULL);
    ok(put_now(&region.of[1 - rank], 0, region.data, PART));
    meet_making_progress();
    const size_t before = pinned();
    for (uint64_t i = 0; i < BLOCKS; i++) {
        void *block;
        ok(pp_alloc(port, PART, &block));
        fill_pattern(block, PART, i);
        ok(put_now(&region.of[1 - rank], 0, block, PART));
        memset(block, 0, PART);
        ok(get_now(&region.of[1 - rank], 0, block, PART));
        check_pattern(block, PART, i);
        assert_in_range(pinned(), before + PART, before + LARGE + BUFFERS);
    }
    close_region(&region);
}

static void start_linked_as_a_user(void)
{
    become_a_user_with(8 * MIB);
    start_linked();
}

/* Rank 1 has only that much left when a large parcel is announced to it. */
static void announce_to_a_rank_with(size_t room)
{
    meet_making_progress();
    const rlim_t limit = pinned() + room;
    if (rank == 1)
        assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit, limit}), 0);
    meet();
    if (rank == 0) {
        post_chunk(port, 1, LARGE / 2);
        assert_true(pp_progress(port) >= 0);
    }
}

VERBS_TEST(stripes_shrink_to_the_locked_memory_that_is_left, .settings = "qps_per_peer=1")
{
    start_linked_as_a_user();
    announce_to_a_rank_with(48 * KIB);
    ok(pp_quiesce(port));
    assert_int_equal(traffic->handled, rank);
}

VERBS_TEST(rendezvous_waits_for_locked_memory_to_be_given_back,
           .settings = "qps_per_peer=1 peer_timeout=100s")
{
    struct region region;
    start_linked_as_a_user();
    open_region(&region, FROM_MALLOC, 48 * KIB, PP_WRITE, NULL, NULL);
    if (rank == 0)
        ok(put_now(&region.of[1], 0, region.data, region.size));
    announce_to_a_rank_with(0);
    for (int i = 0; i < 100; i++) {
        assert_true(pp_progress(port) >= 0);
        pause_ms(1);
    }
    assert_int_equal(traffic->handled, 0);
    ok(pp_withdraw(port, &region.of[rank]));
    ok(pp_quiesce(port));
    assert_int_equal(traffic->handled, rank);
    free_region(&region);
}

VERBS_TEST(rendezvous_that_never_finds_locked_memory_names_the_limit,
           .settings = "qps_per_peer=1 peer_timeout=4s")
{
    start_linked_as_a_user();
    announce_to_a_rank_with(0);
    if (rank == 1)
        fails(PP_ERR_PROVIDER, "(RLIMIT_MEMLOCK) is", pp_quiesce(port));
    meet();
    _exit(0);
}

VERBS_TEST(limit_on_locked_memory_that_is_too_low_is_named, .settings = "")
{
    become_a_user_with(64 * KIB);
    fails(PP_ERR_PROVIDER, "(RLIMIT_MEMLOCK) is 64 KiB", pp_start(port));
}

/* ---- Settings ---- */

/* Each completion queue has such a descriptor to sleep on, and each open device has one. */
static int event_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 256; fd++) {
        char path[32], target[64] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        count += readlink(path, target, sizeof target - 1) > 0 && strstr(target, "infinibandevent");
    }
    return count;
}

static int queues_added_for_more_links(void)
{
    start_linked();
    const int before = event_descriptors();
    const uint64_t links = counter("links");
    meet();
    if (rank == 0)
        post_chunk(port, 1, 128 * KIB);
    poll_until(counter("links") >= links + 3);
    return event_descriptors() - before;
}

#define FOUR_LINKS "qps_per_peer=4 min_stripe_size=16K rendezvous_threshold=4K "

VERBS_TEST(links_share_a_completion_queue, .settings = FOUR_LINKS)
{
    assert_int_equal(queues_added_for_more_links(), 0);
}

VERBS_TEST(links_beyond_qps_per_cq_get_another_queue, .settings = FOUR_LINKS "qps_per_cq=1")
{
    assert_true(queues_added_for_more_links() >= 2);
}

VERBS_TEST(qps_per_cq_that_the_device_cannot_hold_is_refused, .settings = "qps_per_cq=65536")
{
    fails(PP_ERR_CONFIG, "qps_per_cq=65536 needs a completion queue", pp_start(port));
}

/* Soft-RoCE has none. */
VERBS_TEST(host_odp_warns_and_falls_back_without_on_demand_paging, .settings = "host_odp=on")
{
    int errors = dup(STDERR_FILENO), file = memfd_create("warnings", 0);
    dup2(file, STDERR_FILENO);
    start();
    dup2(errors, STDERR_FILENO);
    char text[KIB] = "";
    assert_true(pread(file, text, sizeof text - 1, 0) > 0);
    assert_non_null(strstr(text, "host_odp=on has no effect on rxe"));
    post_chunk(port, 1 - rank, LARGE / 2);
    await(traffic->handled == 1);
}

/* ---- Connects ---- */

static int connects_to_fail, accepts_to_fail;

static int call_or_fail(const char *name, int *to_fail, struct rdma_cm_id *id,
                        struct rdma_conn_param *conn_param)
{
    if (*to_fail > 0) {
        --*to_fail;
        errno = ENOMEM;
        return -1;
    }
    __typeof__(rdma_connect) *real;
    void *symbol = dlsym(dlopen("librdmacm.so.1", RTLD_NOW), name);
    memcpy(&real, &symbol, sizeof symbol);
    return real(id, conn_param);
}

/* These two take the place of librdmacm's, for libfabric. */
__attribute__((visibility("default"))) int rdma_connect(struct rdma_cm_id *id,
                                                        struct rdma_conn_param *conn_param)
{
    return call_or_fail("rdma_connect", &connects_to_fail, id, conn_param);
}

__attribute__((visibility("default"))) int rdma_accept(struct rdma_cm_id *id,
                                                       struct rdma_conn_param *conn_param)
{
    return call_or_fail("rdma_accept", &accepts_to_fail, id, conn_param);
}

static void link_despite_failures(int failing_rank, int *to_fail, int count)
{
    start();
    meet_making_progress();
    *to_fail = rank == failing_rank ? count : 0;
    meet();
    pp_port *unlinked = pp_lane(port, 1);
    if (rank == 0)
        send_numbered(unlinked, 1, 8);
    ok(pp_quiesce(port));
    assert_int_equal(traffic[1].handled, rank);
    assert_int_equal(*to_fail, 0);
}

VERBS_TEST(connect_that_the_kernel_turns_down_is_tried_again, .settings = "lanes=2")
{
    link_despite_failures(0, &connects_to_fail, 3);
}

/* Only one, since either rank may make the next call. */
VERBS_TEST(link_is_made_though_the_kernel_turns_down_an_accept, .settings = "lanes=2")
{
    link_despite_failures(1, &accepts_to_fail, 1);
}

/* The lower rank's connect wins, so rank 0 turns down rank 1's. */
VERBS_TEST(connect_that_is_turned_down_leaves_no_connection_id,
           .settings = "lanes=4 qps_per_peer=1")
{
    start_linked();
    meet_making_progress();
    const int before = count_connection_ids();
    for (int lane = 1; lane < 4; lane++) {
        send_numbered(pp_lane(port, lane), 1 - rank, 8);
        for (int i = 0; rank == 1 && i < 20; i++)
            pp_wait(pp_lane(port, lane), 5);
        meet();
    }
    ok(pp_quiesce(port));
    for (int i = 0; HERE("wait for the other ids to go"), count_connection_ids() > before + 3; i++)
        pp_wait(pp_lane(port, i % 4), 1);
    meet_making_progress();
    assert_true(count_connection_ids() >= 4);
}
