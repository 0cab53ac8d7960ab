/* Runs the tests of the suite on one provider, as a cmocka group. */
#include <errno.h>
#include <fnmatch.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "job.h"

static struct test *tests, **end_of_tests = &tests;
static size_t test_count;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
bool is_scaled = true;
#else
bool is_scaled;
#endif
bool is_small;

void add_test(struct test *test)
{
    *end_of_tests = test;
    end_of_tests = &test->next;
    test_count++;
}

static bool on_self(void)
{
    return strcmp(provider, "self") == 0;
}

/* Both hosts call this before each test, so neither starts a test while the other's ranks of the
 * previous test still live. */
static bool on_either_host(bool must_skip)
{
    return exchange_with_other_host(&(struct host_state){.must_skip = must_skip}).must_skip ||
           must_skip;
}

static void run_as_job(void **state)
{
    const struct test *test = *state;
    if (on_either_host(!is_small &&
                       test->memory > kernel_figure("/proc/meminfo", "MemAvailable:"))) {
        print_message("This test needs %zu MiB of free memory.\n", test->memory / MIB);
        skip();
    }
    if (on_either_host(test->needs_root && geteuid() != 0)) {
        print_message("This test needs root.\n");
        skip();
    }
    const char *reason = run_job(test, on_self() ? 1 : abs(test->ranks));
    if (reason == needs_one_host) {
        print_message("%s\n", reason);
        skip();
    }
    if (reason)
        fail_msg("%s", reason);
}

static bool is_chosen(const struct test *test, const char *topic, const char *pattern)
{
    char file[128];
    snprintf(file, sizeof file, "%s.c", topic);
    return fnmatch(file, basename(test->file), 0) == 0 && fnmatch(pattern, test->name, 0) == 0 &&
           (test->ranks <= 1 || !on_self()) &&
           (!test->provider || strcmp(test->provider, provider) == 0);
}

bool deny_cross_memory_attach(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    struct sock_fprog program = {COUNT_OF(rules), rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

static bool take_condition(const char *condition)
{
    if (strcmp(condition, "no-cross-memory") == 0) {
        if (deny_cross_memory_attach())
            return true;
        perror("conformance: cannot install a seccomp filter");
        exit(1);
    }
    if (strcmp(condition, "small") == 0) {
        is_small = is_scaled = true;
        size_by_path[2] = 320 * KIB + 3;
        return true;
    }
    if (strcmp(condition, "hosts") == 0) {
        join_hosts();
        return true;
    }
    devices = strncmp(condition, "on=", 3) == 0 ? condition + 3 : NULL;
    return devices && *devices;
}

int main(int argc, char **argv)
{
    char *conditions = argc > 1 ? argv[1] : NULL;
    provider = strsep(&conditions, "+");
    bool is_sound = provider && argc <= 4;
    while (is_sound && conditions)
        is_sound = take_condition(strsep(&conditions, "+"));
    if (!is_sound) {
        fputs("usage: conformance PROVIDER[+CONDITION]... [TOPIC [TEST]]\n"
              "TOPIC and TEST may hold wildcards. The conditions are:\n"
              "  no-cross-memory  Cross-memory attach is denied.\n"
              "  small            Sizes and counts are cut to suit an emulator.\n"
              "  hosts            The ranks alternate between two hosts. Start this with pprun.\n"
              "  on=DEVICE,...    Each rank has one of these devices, in turn.\n",
              stderr);
        return 2;
    }
    /* malloc_trim leaves up to 64 MiB at the end of another thread's arena, which would blur the
     * tests of resident memory. */
    mallopt(M_ARENA_MAX, 1);
    setenv("PP_PROVIDER", provider, 1);
    if (!on_self())
        load_provider();
    remember_signals();

    struct CMUnitTest *group = allocate(test_count * sizeof *group);
    size_t count = 0;
    for (struct test *test = tests; test; test = test->next)
        if (is_chosen(test, argc > 2 ? argv[2] : "*", argc > 3 ? argv[3] : "*"))
            group[count++] = (struct CMUnitTest){test->name, run_as_job, .initial_state = test};
    if (count == 0)
        fputs("conformance: no test matches\n", stderr);
    bool passed = count > 0 && _cmocka_run_group_tests(provider, group, count, NULL, NULL) == 0;
    free(group);
    leave_hosts();
    return !passed;
}
