/* Ranks that run out of descriptors, or have many. */
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "harness/harness.h"

enum { FILE_LIMIT = 128 };
enum { FAILURES, CAUSES_NAMED };

static int fillers[FILE_LIMIT], filler_count;

static void leave_descriptors(int count)
{
    for (int fd; (fd = open("/dev/null", O_RDONLY)) >= 0;)
        fillers[filler_count++] = fd;
    assert_in_range(count, 0, filler_count);
    while (count-- > 0)
        close(fillers[--filler_count]);
}

static bool goes_well(pp_status status)
{
    shared[FAILURES] += status != PP_OK;
    shared[CAUSES_NAMED] += status != PP_OK && strstr(pp_last_error(), "RLIMIT_NOFILE");
    return status == PP_OK;
}

DONE(note_end)
{
    goes_well(status);
}

/* Each step may need another descriptor: the second lane has no link yet. */
static void use_descriptors(void)
{
    static pp_remote remotes[2];
    static int handled;
    const size_t size = size_by_path[2];
    const pp_done done = {note_end, NULL};
    pp_action action;
    void *memory;
    ok(pp_register(port, "count", count_into, &handled, &action));
    if (!goes_well(pp_start_with(port, rank, ranks, exchange_outside, NULL)))
        return;
    goes_well(pp_fd(port) >= 0 ? PP_OK : PP_ERR_PROVIDER);
    ok(pp_alloc(port, 2 * size, &memory));
    ok(pp_expose(port, memory, size, PP_WRITE, NULL, NULL, &remotes[rank]));
    const pp_chunk chunk = {(char *)memory + size, size};
    if (goes_well(pp_allgather(port, &remotes[rank], remotes, sizeof *remotes)) &&
        goes_well(pp_put(port, &remotes[1 - rank], 0, chunk.data, size, done)) &&
        goes_well(pp_post(pp_lane(port, 1), 1 - rank, action, NULL, 0, &chunk, 1, done)))
        goes_well(pp_quiesce(port));
}

enum job_result { WORKS, NAMES_THE_LIMIT, FAILS_OTHERWISE };

static enum job_result try_job(int victim, int left, int patience_ms)
{
    char settings[64];
    snprintf(settings, sizeof settings, "lanes=2 log=off bootstrap_timeout=%dms", patience_ms);
    if (rank == victim)
        leave_descriptors(left);
    goes_well(pp_open(settings, &port));
    meet();
    const bool have_all_opened = shared[FAILURES] == 0;
    meet();
    if (have_all_opened)
        use_descriptors();
    goes_well(pp_close(port));
    port = NULL;
    while (filler_count > 0)
        close(fillers[--filler_count]);

    meet();
    const enum job_result result = shared[CAUSES_NAMED] ? NAMES_THE_LIMIT
                                   : shared[FAILURES]   ? FAILS_OTHERWISE
                                                        : WORKS;
    meet();
    shared[FAILURES] = shared[CAUSES_NAMED] = 0;
    meet();
    renew_deadline();
    return result;
}

/* One rank has no descriptor left, then one, and so on until the job works. A rank that cannot even
 * call rank 0 is awaited until the timeout, so that is short unless the machine is too slow. */
static void run_short_of_descriptors(int victim)
{
    int left = 0, patience_ms = 100;
    for (enum job_result result; (result = try_job(victim, left, patience_ms)) != WORKS;)
        if (result == NAMES_THE_LIMIT)
            left++;
        else if ((patience_ms *= 4) > 100000)
            fail_msg("with %d left to rank %d, no rank named the limit: %s", left, victim,
                     pp_last_error());
    assert_true(left > 0);
}

static void run_out_at_each_stage(void)
{
    close_port();
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){FILE_LIMIT, FILE_LIMIT}), 0);
    for (int victim = 0; victim < ranks; victim++)
        run_short_of_descriptors(victim);
}

TEST(lack_of_descriptors_is_named_at_each_stage_on_shm, .ranks = 2, .provider = "shm")
{
    run_out_at_each_stage();
}

TEST(lack_of_descriptors_is_named_at_each_stage_on_tcp, .ranks = 2, .provider = "tcp")
{
    run_out_at_each_stage();
}

static atomic_long entries_read;

/* Takes the place of libc's. Whatever looks at every descriptor lists them first. */
__attribute__((visibility("default"))) struct dirent *readdir(DIR *dirp)
{
    __typeof__(readdir) *real;
    void *symbol = dlsym(RTLD_NEXT, "readdir");
    memcpy(&real, &symbol, sizeof symbol);
    entries_read++;
    return real(dirp);
}

static void link_among_many_descriptors(void)
{
    enum { OTHERS = 500 };
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = limit.rlim_max - 1;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    for (int i = 0; i < OTHERS; i++)
        assert_true(open("/dev/null", O_RDONLY) >= 0);
    start();
    meet_making_progress();
    entries_read = 0;
    for (int other = 0; other < ranks; other++)
        send_numbered(pp_lane(port, 1), other, 8);
    ok(pp_quiesce(port));
    assert_int_equal(traffic[1].handled, ranks);
    assert_in_range(entries_read, 0, OTHERS - 1);
}

TEST(new_link_does_not_list_all_descriptors_on_shm, .ranks = 4, .provider = "shm",
     .settings = "lanes=2")
{
    link_among_many_descriptors();
}

TEST(new_link_does_not_list_all_descriptors_on_tcp, .ranks = 4, .provider = "tcp",
     .settings = "lanes=2")
{
    link_among_many_descriptors();
}
