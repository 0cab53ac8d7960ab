/* Forks the ranks of a test, watches them, and reports what went wrong. */
#include "job.h"

#include <dlfcn.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DEADLINE_SECONDS = 120 };

struct process {
    pid_t pid; /* 0 once it has ended. */
    int output;
};

struct board *board;
const char *devices;
const char needs_one_host[] = "This test needs all its ranks on one host.";
static int jobs_run;
static struct sigaction first_actions[NSIG];

void remember_signals(void)
{
    for (int number = 1; number < SIGRTMIN; number++)
        sigaction(number, NULL, &first_actions[number]);
}

/* ---- In a rank ---- */

static void set_variable(const char *name, const char *prefix, int number)
{
    char value[256];
    snprintf(value, sizeof value, "%s%d", prefix, number);
    setenv(name, value, 1);
}

static void take_a_device(void)
{
    const char *name = devices;
    for (int i = 0; i < rank; i++)
        name = strchr(name, ',') ? strchr(name, ',') + 1 : devices;
    char value[64];
    snprintf(value, sizeof value, "%.*s", (int)strcspn(name, ","), name);
    setenv("PP_DEVICES", value, 1);
}

static _Noreturn void be_rank(const struct test *test, int output, int root_port)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    for (int number = 1; number < SIGRTMIN; number++)
        sigaction(number, &first_actions[number], NULL);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    /* A failed assertion then ends this process, and does not jump back into the suite. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);

    set_variable("PP_RANK", "", rank);
    set_variable("PP_SIZE", "", ranks);
    set_variable("PP_ROOT", "127.0.0.1:", root_port);
    set_variable("PP_SECRET", "conformance-", getppid());
    set_variable("PP_SERVICE_SECRET", "service-", getppid());
    if (host_count > 1) {
        setenv("PP_ROOT", root_of_hosts, 1);
        set_variable("PP_SECRET", secret_of_hosts, jobs_run);
    }
    if (devices)
        take_a_device();

    ok(pp_open(test->settings, &port));
    test->body();
    close_port();
    assert_int_equal(remove_shared_files(getpid()), 0);
    HERE("exit");
    exit(0);
}

/* ---- In the suite ---- */

/* While this socket is bound, no other test is given its port, yet rank 0 can listen there. */
static int reserve_port(int *number)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, size), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&address, &size), 0);
    *number = ntohs(address.sin_port);
    return fd;
}

THREAD(start_and_close)
{
    pp_port *own;
    if (pp_open(argument, &own) != PP_OK || pp_start(own) != PP_OK || pp_close(own) != PP_OK) {
        fprintf(stderr, "conformance: no job starts on %s: %s\n", provider, pp_last_error());
        _exit(1);
    }
    return NULL;
}

/* Starting libfabric opens the RDMA devices, which are of no use after a fork. Listing them opens
 * none, and loads their drivers. */
static void load_without_starting(void)
{
    setenv("IPATH_NO_BACKTRACE", "1", 1); /* Or one of libfabric's dependencies takes signals. */
    void *library = dlopen("libfabric.so.1", RTLD_NOW);
    void *lister = library ? dlsym(library, "ibv_get_device_list") : NULL;
    if (!lister)
        return;
    void *freer = dlsym(library, "ibv_free_device_list");
    void *(*list_devices)(int *count);
    void (*free_list)(void *list);
    memcpy(&list_devices, &lister, sizeof lister);
    memcpy(&free_list, &freer, sizeof freer);
    void *list = list_devices(NULL);
    if (list)
        free_list(list);
}

/* A job of one needs no provider, so this is a job of two threads. */
void load_provider(void)
{
    const bool is_rdma =
        strstr(provider, "verbs") || (host_count > 1 && strcmp(provider, "tcp") != 0);
    if (is_rdma)
        load_without_starting();
    char settings[2][192];
    int root_port, reservation = reserve_port(&root_port);
    /* libfabric's shm does not join two ranks of one process. */
    const char *other = strcmp(provider, "ofi:shm") == 0 ? "provider=tcp"
                        : is_rdma                        ? "provider=shm"
                                                         : "";
    for (int i = 0; i < 2; i++)
        snprintf(settings[i], sizeof settings[i],
                 "rank=%d size=2 root=127.0.0.1:%d secret=test-%d %s", i, root_port, getpid(),
                 other);
    pthread_t second = spawn(start_and_close, settings[1]);
    start_and_close(settings[0]);
    join(second);
    close(reservation);
    check_libfabric_version();
}

static const char *judge(const struct test *test, int index, int status, int output)
{
    static char reason[128];
    struct stat file;
    fstat(output, &file);
    if (WIFSIGNALED(status))
        snprintf(reason, sizeof reason, "rank %d: %s", index, strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) != test->exit_code)
        snprintf(reason, sizeof reason, "rank %d exited with %d", index, WEXITSTATUS(status));
    else if (file.st_size > 0 && test->exit_code == 0)
        snprintf(reason, sizeof reason, "rank %d printed something", index);
    else
        return NULL;
    return reason;
}

/* Collects the ranks of this host that have ended. */
static struct host_state look_at_ranks(const struct test *test, struct process *processes)
{
    struct host_state state = {.is_getting_on = atomic_exchange(&board->is_getting_on, false),
                               .must_skip = board->needs_one_host};
    for (int i = this_host, status; i < ranks; i += host_count) {
        if (processes[i].pid && waitpid(processes[i].pid, &status, WNOHANG) > 0) {
            remove_shared_files(processes[i].pid);
            processes[i].pid = 0;
            const char *reason = judge(test, i, status, processes[i].output);
            if (reason && !*state.failure)
                snprintf(state.failure, sizeof state.failure, "%s", reason);
        }
        state.running += processes[i].pid != 0;
        state.barriers_entered[i] = board->barriers_entered[i];
    }
    return state;
}

/* Both hosts decide from the same two states, so they leave the loop in the same turn. */
static const char *watch(const struct test *test, struct process *processes)
{
    static struct host_state mine, theirs;
    for (double deadline = seconds_now() + DEADLINE_SECONDS;; pause_ms(1)) {
        mine = look_at_ranks(test, processes);
        if (seconds_now() > deadline && !mine.is_getting_on && !*mine.failure)
            strcpy(mine.failure, "the job hangs");
        theirs = exchange_with_other_host(&mine);
        if (mine.must_skip || theirs.must_skip)
            return needs_one_host;
        if (*mine.failure || *theirs.failure)
            return *mine.failure ? mine.failure : theirs.failure;
        if (mine.running + theirs.running == 0)
            return NULL;
        for (int i = 0; i < ranks; i++)
            if (i % host_count != this_host)
                board->barriers_entered[i] = theirs.barriers_entered[i];
        if (mine.is_getting_on || theirs.is_getting_on)
            deadline = seconds_now() + DEADLINE_SECONDS;
    }
}

static void report_rank(int index, int output)
{
    fprintf(stderr, "rank %d was last at %s\n", index, atomic_load(&board->positions[index]));
    char text[16 * KIB];
    ssize_t size = pread(output, text, sizeof text, 0);
    if (size > 0)
        fprintf(stderr, "%.*s\n", (int)size, text);
}

const char *run_job(const struct test *test, int size)
{
    jobs_run++;
    ranks = size;
    last = size - 1;
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(board, MAP_FAILED);
    int root_port, reservation = reserve_port(&root_port);

    struct process processes[MAX_RANKS] = {0};
    fflush(NULL);
    for (rank = this_host; rank < size; rank += host_count) {
        HERE("fork");
        int output = memfd_create("output", MFD_CLOEXEC);
        pid_t pid = fork();
        assert_true(output >= 0 && pid >= 0);
        if (pid == 0)
            be_rank(test, output, root_port);
        processes[rank] = (struct process){pid, output};
    }

    const char *reason = watch(test, processes);
    for (int i = this_host; i < size; i += host_count) {
        if (reason && reason != needs_one_host)
            report_rank(i, processes[i].output);
        close(processes[i].output);
    }
    for (int i = 0; i < size; i++)
        if (processes[i].pid > 0 && kill(processes[i].pid, SIGKILL) == 0) {
            waitpid(processes[i].pid, NULL, 0);
            remove_shared_files(processes[i].pid);
        }
    close(reservation);
    munmap(board, sizeof *board);
    board = NULL;
    return reason;
}
