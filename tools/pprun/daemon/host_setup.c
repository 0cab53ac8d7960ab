/* Prepares a host's limits, working directory, sockets, programs and binding, and then gives each
 * rank its environment. */
#include "tools/pprun/daemon/host_setup.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bytes.h"
#include "tools/pprun/daemon/program.h"
#include "tools/pprun/daemon/root_port.h"
#include "tools/pprun/tree/tree.h"
#include "tools/pprun/util/signals.h"
#include "tools/pprun/util/system.h"

static bool raise_file_limit(struct host_setup *setup)
{
    enum { FOR_EACH_RANK = 3, SPARE = 24 };
    size_t shells = ppi_min(setup->job->hosts.count - 1, FAN_OUT);
    rlim_t needed = (rlim_t)setup->host->ranks * FOR_EACH_RANK + tree_descriptors(shells) + SPARE;
    getrlimit(RLIMIT_NOFILE, &setup->file_limit);
    rlim_t hard = setup->file_limit.rlim_max;
    if (needed > hard)
        return fail("%" PRIu32 " ranks need %ju open files, but the hard limit (RLIMIT_NOFILE, "
                    "ulimit -Hn) is %ju; raise it, or use more hosts",
                    setup->host->ranks, (uintmax_t)needed, (uintmax_t)hard);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){hard, hard});
    return true;
}

static bool enter_directory(const struct host_setup *setup)
{
    /* The local daemon has inherited the directory, and may lack the permission to enter it. */
    return setup->host->local || chdir(setup->job->directory) == 0 ||
           fail("cannot enter the working directory %s: %s; run pprun from one that every host has",
                setup->job->directory, strerror(errno));
}

static int find_programs(struct host_setup *setup)
{
    const struct job *job = setup->job;
    const size_t first = job_command_of(job, setup->host->first_rank);
    const size_t last = job_command_of(job, setup->host->first_rank + setup->host->ranks - 1);
    int status = 0;
    for (size_t i = first; status == 0 && i <= last; i++)
        status = program_find(job, job->commands[i].arguments.items[0], &setup->programs[i]);
    return status;
}

int host_setup_prepare(struct host_setup *setup, const struct job *job,
                       struct ppi_settings *settings)
{
    const struct host *host = &job->hosts.items[0];
    *setup = (struct host_setup){.job = job, .host = host, .notify.fd = -1, .root_port = -1};
    setup->programs = allocate(job->command_count, sizeof *setup->programs);
    ppi_settings_init(settings);
    if (!raise_file_limit(setup) || !enter_directory(setup) || !notify_socket_open(&setup->notify))
        return EXIT_FAILURE;
    /* PP_CONFIG_FILE may be relative to the directory that was just entered. */
    job_load_settings(job, settings);
    if (host->first_rank == 0) {
        setup->root = root_port_reserve(job->one_host, settings->port_range, &setup->root_port);
        if (!setup->root)
            return EXIT_FAILURE;
    }
    if (!cpu_plan_make(&setup->cpus, job, host->ranks))
        return EXIT_FAILURE;
    return find_programs(setup);
}

void host_setup_free(struct host_setup *setup)
{
    for (size_t i = 0; i < setup->job->command_count; i++)
        free(setup->programs[i]);
    free(setup->programs);
    cpu_plan_free(&setup->cpus);
    notify_socket_close(&setup->notify);
    close_fd(&setup->root_port);
    free(setup->root);
}

/* A remote login seldom has the LD_LIBRARY_PATH of the shell in which the user built the program.
 * The front end's folders come first, so that every rank loads the same libraries. */
static void extend_library_path(const char *front_end_path)
{
    const char *login_path = nonempty_variable("LD_LIBRARY_PATH");
    if (*front_end_path && !(login_path && strcmp(login_path, front_end_path) == 0))
        putenv(text_format("LD_LIBRARY_PATH=%s%s%s", front_end_path, login_path ? ":" : "",
                           login_path ? login_path : ""));
}

static void set_variables(const struct host_setup *setup, uint32_t local_rank)
{
    const struct job *job = setup->job;
    const uint32_t rank = setup->host->first_rank + local_rank;
    /* Debian's libfabric loads a library whose signal handlers turn a crash into exit status 1. */
    setenv("IPATH_NO_BACKTRACE", "1", false);
    setenv("PWD", job->directory, true);
    extend_library_path(job->library_path);
    for (size_t i = 0; i < job->variables.count; i++)
        putenv(job->variables.items[i]);
    putenv(text_format("PP_RANK=%" PRIu32, rank));
    putenv(text_format("PP_SIZE=%" PRIu32, job->size));
    putenv(text_format("PP_LOCAL_RANK=%" PRIu32, local_rank));
    setenv("PP_ROOT", setup->root, true);
    setenv("PP_SECRET", job->secret, true);
    /* Notifications cannot use PP_RANK, which a rank may change to start a job of its own. */
    putenv(text_format("PP_LAUNCH_RANK=%" PRIu32, rank));
    setenv("PP_LAUNCH_SOCKET", setup->notify.name, true);
    setenv("PP_LAUNCH_KEY", setup->notify.key, true);
    if (setup->deadline)
        putenv(text_format("PP_LAUNCH_DEADLINE=%" PRIu64, setup->deadline));
}

/* Lets a rank that changes its user open /dev/stdout and the like. An anonymous pipe can be opened
 * only through /proc, by someone who may trace a process that holds it. */
static void allow_reopening(int fd)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode))
        fchmod(fd, DEFFILEMODE);
}

void exec_rank(const struct host_setup *setup, uint32_t local_rank, const int *streams)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        dup2(streams[fd], fd);
        allow_reopening(fd);
    }
    cpu_plan_apply(&setup->cpus, local_rank);
    set_variables(setup, local_rank);
    /* Programs that use select rely on a soft limit of 1024. */
    setrlimit(RLIMIT_NOFILE, &setup->file_limit);
    signals_reset();

    size_t command = job_command_of(setup->job, setup->host->first_rank + local_rank);
    const char *program = setup->programs[command];
    execvp(program, setup->job->commands[command].arguments.items);
    int error = errno;
    fprintf(stderr, "pprun: cannot run %s: %s\n", program,
            error == ENOENT ? "its interpreter is missing" : strerror(error));
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}
