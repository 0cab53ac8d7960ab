/* Processes that lack the job's token, but know everything else about the job. Each is played by a
 * rank, against listeners of its own job. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/mixed_traffic.h"
#include "providers/common/greeting.h"

/* It would replace rank 0's link to rank 1, if its proof were good. */
static const struct ppi_greeting forged = {
    {.source = 1, .target = 0, .epoch = 1000}, 1000, {{1, 2, 3}}};

/* If the core saw it, it would give up on that rank. */
static struct ppi_header malformed_frame_from(uint32_t source)
{
    return (struct ppi_header){source | 0xffU << PPI_RANK_BITS, .sequence = 1 << 20};
}

static int option_of(int fd, int option)
{
    int value = -1;
    getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){sizeof value});
    return value;
}

/* A copy, because on tcp one number stands for a listener only while another thread accepts. -1 if
 * it is no listener, or one that the suite has inherited. */
static int copy_if_listener(int fd)
{
    const int copy = fcntl(fd, F_GETFD) == FD_CLOEXEC ? fcntl(fd, F_DUPFD_CLOEXEC, 256) : -1;
    if (copy < 0 || option_of(copy, SO_ACCEPTCONN) == 1)
        return copy;
    close(copy);
    return -1;
}

/* This rank's, for links. */
static int find_listener(void)
{
    static int found = -1;
    for (int fd = 0; found < 0 && fd < 256; fd++) {
        const int copy = copy_if_listener(fd);
        if (copy >= 0 && (option_of(copy, SO_TYPE) == SOCK_SEQPACKET || is_libfabrics(copy)))
            found = copy;
        else if (copy >= 0)
            close(copy);
    }
    assert_true(found >= 0);
    return found;
}

static int connect_to(int listener)
{
    struct sockaddr_storage address = {0};
    socklen_t length = sizeof address;
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &length), 0);
    const int fd = socket(address.ss_family, option_of(listener, SO_TYPE), 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, length), 0);
    return fd;
}

static int call_and_say(const void *words, size_t size)
{
    const int fd = connect_to(find_listener());
    if (size > 0)
        assert_int_equal(send(fd, words, size, 0), size);
    return fd;
}

static bool has_hung_up(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, 0) == 1;
}

static void check_that_the_job_is_unharmed(void)
{
    assert_int_equal(run_mixed_traffic(NULL), 0);
}

static struct pollfd silent_callers[16];
static size_t silent_count;

THREAD(await_hang_ups)
{
    for (size_t i = 0; i < silent_count; i++)
        while (poll(&silent_callers[i], 1, -1) != 1)
            continue;
    shared[rank] = true;
    pp_wake(port);
    return NULL;
}

/* Nothing else wakes the ranks meanwhile: rank 0 stays outside the library, and rank 1 sleeps. */
TEST(every_listener_drops_a_half_greeting_in_time, .ranks = 2)
{
    start_for_mixed_traffic();
    meet_making_progress();
    for (int fd = 0; fd < 256; fd++) {
        const int listener = copy_if_listener(fd);
        if (listener < 0)
            continue;
        assert_true(silent_count < COUNT_OF(silent_callers));
        const int caller = connect_to(listener);
        if (option_of(listener, SO_TYPE) == SOCK_STREAM)
            assert_int_equal(send(caller, "\3", 1, 0), 1);
        close(listener);
        silent_callers[silent_count++] = (struct pollfd){.fd = caller, .events = POLLRDHUP};
    }
    /* The lifelines have one listener. So has the provider, unless it is verbs, which has no
     * socket. */
    assert_true(silent_count >= (strcmp(pp_provider_name(port, 1 - rank), "verbs") == 0 ? 1U : 2U));
    const pthread_t thread = spawn(await_hang_ups, NULL);
    if (rank == 1)
        await(shared[rank]);
    HERE("wait for the listeners to hang up");
    join(thread);
    check_that_the_job_is_unharmed();
}

/* ---- shm ---- */

TEST(unauthenticated_client_on_shm_is_given_nothing_and_delays_nobody, .ranks = 2,
     .provider = "shm")
{
    start_for_mixed_traffic();
    const int silent = call_and_say(NULL, 0);
    const size_t sizes[] = {sizeof forged, sizeof forged.hello, 1};
    for (size_t i = 0; rank == 0 && i < COUNT_OF(sizes); i++) {
        const struct ppi_message_header header = {PPI_GREETING_MESSAGE, (uint32_t)sizes[i]};
        const int fd = call_and_say(&header, sizeof header);
        assert_int_equal(send(fd, &forged, sizes[i], 0), sizes[i]);
        poll_until(has_hung_up(fd));
        /* Descriptors come only with bytes. */
        assert_int_equal(recv(fd, &(char){0}, 1, 0), 0);
        close(fd);
    }
    check_that_the_job_is_unharmed();
    close(silent);
}

TEST(silent_clients_on_shm_cannot_use_up_descriptors, .ranks = 2, .provider = "shm")
{
    int silent[100];
    start_for_mixed_traffic();
    for (size_t i = 0; i < COUNT_OF(silent); i++)
        silent[i] = call_and_say(NULL, 0);
    poll_until(has_hung_up(silent[0]));
    check_that_the_job_is_unharmed();
    for (size_t i = 0; i < COUNT_OF(silent); i++)
        close(silent[i]);
}

static bool can_open(const char *format, pid_t pid, int fd)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, format);
    if (fd >= 0)
        snprintf(path + strlen(path), 16, "/%d", fd);
    const int opened = open(path, O_RDONLY);
    return opened >= 0 && close(opened) == 0;
}

static bool is_memfd(int fd)
{
    return fcntl(fd, F_GET_SEALS) > 0 && fcntl(fd, F_GET_SEALS) & F_SEAL_SHRINK;
}

/* The memory has no name, so the only ways in lead through a process that has it. */
static int count_ways_in(uid_t user, void *memory)
{
    int status;
    const pid_t owner = getpid(), child = fork();
    if (child == 0) {
        become_user(user);
        const struct iovec theirs = {memory, 1}, ours = {&status, 1};
        int count = can_open("mem", owner, -1) + can_open("map_files", owner, -1) +
                    (process_vm_readv(owner, &ours, 1, &theirs, 1, 0) == 1);
        for (int fd = 0; fd < 256; fd++)
            count += is_memfd(fd) && can_open("fd", owner, fd);
        _exit(count);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static int count_shared_mappings(const char *name)
{
    int count = 0;
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    assert_non_null(maps);
    while (fgets(line, sizeof line, maps))
        count += strstr(line, " rw-s ") && strstr(line, name);
    fclose(maps);
    return count;
}

TEST(another_user_cannot_open_rings_or_pp_alloc_memory, .ranks = 2, .provider = "shm",
     .needs_root = true)
{
    void *memory;
    const int others = count_shared_mappings("");
    start_linked();
    ok(pp_alloc(port, KIB, &memory));
    assert_in_range(count_shared_mappings("/memfd:parcelport"), 3, 100);
    assert_int_equal(count_shared_mappings("") - others,
                     count_shared_mappings("/memfd:parcelport"));
    assert_int_equal(count_ways_in(NOBODY, memory), 0);
    assert_in_range(count_ways_in(0, memory), 2, 100);
}

/* ---- tcp, as libfabric speaks it in 1.17 and 2.x ---- */

enum { VERSION = 3, CONNECT = 0, ACCEPT = 1, REJECT = 6, SEND = 0, WRITE = 4 };

struct greeting {
    uint8_t version, kind;
    uint16_t data_size; /* Big-endian. */
    uint32_t unused[5];
    uint64_t one;
};

struct operation {
    uint8_t version, kind;
    uint16_t flags;
    uint8_t unused, target_count, header_size, id;
    uint64_t size;
};

/* A frame, and a write with the first key that one would try. */
struct forged_traffic {
    struct operation send;
    struct ppi_header frame;
    struct operation write;
    uint64_t offset, size, key;
    uint64_t bytes;
};

static struct greeting greeting_with(uint8_t kind, uint16_t data_size)
{
    return (struct greeting){VERSION, kind, htons(data_size), .one = 1};
}

static struct forged_traffic forged_traffic_from(uint32_t source)
{
    return (struct forged_traffic){
        {VERSION, SEND, .header_size = 16, .size = 32},
        malformed_frame_from(source),
        {VERSION, WRITE, .target_count = 1, .header_size = 40, .size = 48},
        .size = 8,
        .key = 1,
        .bytes = UINT64_MAX,
    };
}

/* A large access makes the owner expose it on the rail. */
static void open_target(struct region *target)
{
    open_region(target, FROM_MALLOC, MIB, PP_WRITE, NULL, NULL);
    if (rank == last)
        ok(put_now(&target->of[0], 0, target->data, MIB));
    ok(pp_quiesce(port));
}

TEST(unauthenticated_client_on_tcp_is_rejected_and_its_frames_are_ignored, .ranks = 2,
     .provider = "tcp")
{
    const struct {
        struct greeting greeting;
        struct ppi_greeting request;
        struct forged_traffic traffic;
    } words = {greeting_with(CONNECT, sizeof forged), forged, forged_traffic_from(1)};
    struct region target;
    start_for_mixed_traffic();
    open_target(&target);
    if (rank == 0) {
        struct greeting answer;
        const int fd = call_and_say(&words, sizeof words);
        poll_until(has_hung_up(fd));
        assert_int_equal(recv(fd, &answer, sizeof answer, 0), sizeof answer);
        assert_int_equal(answer.kind, REJECT);
        close(fd);
    }
    check_that_the_job_is_unharmed();
    check_zeros(target.data, target.size);
    close_region(&target);
}

TEST(unauthenticated_client_on_tcp_that_falls_silent_stalls_no_rank, .ranks = 2, .provider = "tcp")
{
    const struct greeting promise = greeting_with(CONNECT, sizeof forged);
    start_for_mixed_traffic();
    call_and_say(NULL, 0);
    call_and_say(&promise, sizeof promise / 2);
    call_and_say(&promise, sizeof promise);
    /* It is heard after those. */
    const int fd = call_and_say(&(struct greeting){0}, sizeof promise);
    poll_until(has_hung_up(fd));
    check_that_the_job_is_unharmed();
}

static int find_accepted(int caller)
{
    struct sockaddr_storage ours = {0};
    assert_int_equal(getsockname(caller, (void *)&ours, &(socklen_t){sizeof ours}), 0);
    for (int fd = 0; fd < 256; fd++) {
        struct sockaddr_storage theirs = {0};
        if (getpeername(fd, (void *)&theirs, &(socklen_t){sizeof theirs}) == 0 &&
            memcmp(&ours, &theirs, sizeof ours) == 0)
            return fd;
    }
    return -1;
}

TEST(child_inherits_no_connection_whose_greeting_is_awaited, .ranks = 2, .provider = "tcp")
{
    start_linked();
    /* A child can inherit the socket if another thread is reading libfabric's events meanwhile. */
    pause_background_thread();
    const int caller = call_and_say("\3", 1);
    int accepted, status;
    poll_until((accepted = find_accepted(caller)) >= 0);
    pp_progress(port); /* In case a progress thread is still accepting it. */
    const int flags = fcntl(accepted, F_GETFD);
    assert_true(flags == FD_CLOEXEC || has_hung_up(caller));
    const pid_t child = fork();
    if (child == 0)
        _exit(find_accepted(caller) >= 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    close(caller);
}

TEST(half_greetings_on_tcp_cannot_use_up_descriptors, .ranks = 2, .provider = "tcp")
{
    const struct greeting promise = greeting_with(CONNECT, sizeof forged);
    int callers[PPI_RAIL_BACKLOG + 10], held = 0;
    start_for_mixed_traffic();
    for (size_t i = 0; i < COUNT_OF(callers); i++)
        callers[i] = call_and_say(&promise, i % 2 ? sizeof promise : 1);
    poll_until(find_accepted(callers[COUNT_OF(callers) - 1]) >= 0 ||
               has_hung_up(callers[COUNT_OF(callers) - 1]));
    for (size_t i = 0; i < COUNT_OF(callers); i++)
        held += find_accepted(callers[i]) >= 0;
    assert_in_range(held, 0, PPI_RAIL_BACKLOG);
    check_that_the_job_is_unharmed();
    close_port();
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        assert_int_equal(find_accepted(callers[i]), -1);
        close(callers[i]);
    }
}

/* How far it has got, in shared[0]. */
enum { CALL_IS_HEARD = 1, CALLER_IS_STILL, ANSWER_IS_SENT, CALLER_HAS_HUNG_UP };

static void await_stage(long stage)
{
    while (shared[0] < stage)
        pause_ms(1);
}

/* Takes calls from this rank's own listener, and answers rank 0's with a bad proof. */
static void answer_as_impostor(void)
{
    const struct {
        struct greeting greeting;
        struct ppi_proof proof;
        struct forged_traffic traffic;
    } words = {greeting_with(ACCEPT, sizeof forged.proof), forged.proof, forged_traffic_from(2)};
    struct {
        struct greeting greeting;
        struct ppi_greeting request;
    } heard = {.request.hello.source = 1};
    int fd = -1;
    while (heard.request.hello.source != 0) {
        struct pollfd listener = {.fd = find_listener(), .events = POLLIN};
        poll(&listener, 1, -1);
        fd = accept(listener.fd, NULL, NULL);
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
        recv(fd, &heard, sizeof heard, 0);
    }
    shared[0] = CALL_IS_HEARD;
    await_stage(CALLER_IS_STILL);
    assert_int_equal(send(fd, &words, sizeof words, MSG_NOSIGNAL), sizeof words);
    shared[0] = ANSWER_IS_SENT;
    poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, -1);
    shared[0] = CALLER_HAS_HUNG_UP;
}

/* In a handler, because the background thread would otherwise take the call itself. */
HANDLER(play_impostor)
{
    reset_connections();
    meet();
    answer_as_impostor();
    _exit(0);
}

static void call_the_impostor(void)
{
    pp_send(port, 1, numbered, NULL, 0);
    poll_until(shared[0] == CALL_IS_HEARD);
    shared[0] = CALLER_IS_STILL;
    await_stage(ANSWER_IS_SENT);
    /* libfabric reads the answer in here, and so the rest before the library sees the proof. */
    pp_arm(port);
}

/* As one might that took the port of a rank that had ended. */
TEST(unauthenticated_listener_on_tcp_is_ignored, .ranks = 3, .provider = "tcp",
     .settings = "log=off")
{
    struct region target;
    const pp_action impostor = action_named("impostor", play_impostor);
    start_linked();
    open_target(&target);
    meet_making_progress();
    if (rank == 1)
        ok(pp_send(port, rank, impostor, NULL, 0));
    await(rank != 1);
    meet();
    if (rank == 0)
        call_the_impostor();
    poll_until(shared[0] == CALLER_HAS_HUNG_UP);
    send_numbered(port, 2 - rank, 8);
    await(traffic->handled == 1);
    check_zeros(target.data, target.size);
    shared[1]++;
    poll_until(shared[1] == 2);
    close_after_loss();
    free_region(&target);
}

/* ---- verbs ---- */

enum { VERBS_PORT = 47001, REJECTED_BY_LISTENER = 28 };

/* Calls one of librdmacm's functions, which libfabric has loaded. */
#define RDMA(function, ...)         \
    ((union {                       \
        void *symbol;               \
        __typeof__(function) *call; \
    }){dlsym(library, #function)})  \
        .call(__VA_ARGS__)

/* Whether rank 0 listens at that address of this host's, and turned the call down. */
static bool is_rejected_at(struct sockaddr_in address)
{
    void *library = dlopen("librdmacm.so.1", RTLD_NOW);
    struct rdma_cm_id *id;
    struct sockaddr_in source = address;
    uint8_t data[1 + sizeof forged] = {sizeof forged};
    memcpy(data + 1, &forged, sizeof forged);
    struct rdma_conn_param request = {data, sizeof data, .qp_num = 1000};
    address.sin_port = htons(VERBS_PORT);
    assert_int_equal(RDMA(rdma_create_id, NULL, &id, NULL, RDMA_PS_TCP), 0);
    bool is_rejected = false;
    if (RDMA(rdma_resolve_addr, id, (void *)&source, (void *)&address, 60000) == 0 &&
        RDMA(rdma_resolve_route, id, 60000) == 0) {
        assert_int_equal(RDMA(rdma_connect, id, &request), -1);
        is_rejected = id->event && id->event->status == REJECTED_BY_LISTENER;
    }
    RDMA(rdma_destroy_id, id);
    return is_rejected;
}

/* With no connected queue pair, it can send nothing and reach no memory. */
TEST(unauthenticated_client_on_verbs_gets_no_queue_pair, .ranks = 2, .provider = "verbs",
     .settings = "port_range=47000-47001")
{
    start_linked();
    struct ifaddrs *entries;
    assert_int_equal(getifaddrs(&entries), 0);
    bool is_rejected = false;
    for (const struct ifaddrs *at = entries; rank == 1 && at && !is_rejected; at = at->ifa_next)
        if (at->ifa_addr && at->ifa_addr->sa_family == AF_INET && strcmp(at->ifa_name, "lo") != 0)
            is_rejected = is_rejected_at(*(struct sockaddr_in *)(void *)at->ifa_addr);
    freeifaddrs(entries);
    assert_int_equal(is_rejected, rank == 1);
    meet_making_progress();
    send_numbered(port, 1 - rank, 8);
    ok(pp_quiesce(port));
    assert_int_equal(counter("failovers"), 0);
}
