/* Prepares a host: directory, programs, limits, rank 0's port, and the socket for notices. */
#include "tools/pprun/daemon/host_setup.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/bytes.h"
#include "system/net/socket.h"
#include "tools/pprun/tree/tree.h"
#include "tools/pprun/util/system.h"

/* Returns 0, or an errno. */
static int check_program(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return ENOENT;
    if (S_ISDIR(status.st_mode))
        return EISDIR;
    return access(path, X_OK) == 0 ? 0 : errno;
}

/* As the shell does; then here, as mpirun does; then beside pprun, because a remote login's PATH
 * seldom has that folder. */
static char *search_program(const struct job *job, const char *name, int *error)
{
    const char *path = job_variable(job, "PATH");
    char *folders = text_format("%s:.:%.*s", path ? path : "/usr/bin:/bin",
                                (int)(strrchr(own_path(), '/') - own_path()), own_path());
    char *found = NULL;
    *error = ENOENT;
    for (char *rest = folders; rest && !found;) {
        const char *folder = strsep(&rest, ":");
        char *candidate = text_format("%s/%s", *folder ? folder : ".", name);
        int result = check_program(candidate);
        if (result == 0 || result == EACCES)
            *error = result;
        if (result == 0)
            found = candidate;
        else
            free(candidate);
    }
    free(folders);
    return found;
}

static int find_program(struct host_setup *setup, size_t command)
{
    const char *name = setup->job->commands[command].arguments.items[0];
    bool is_path = strchr(name, '/');
    int error = is_path ? check_program(name) : 0;
    setup->programs[command] =
        is_path ? text_format("%s", name) : search_program(setup->job, name, &error);
    if (error == 0)
        return 0;
    if (error == ENOENT && !is_path)
        ppi_set_error("cannot find '%s' in PATH%s", name,
                      setup->host->local ? "" : "; give its path, or pass yours on with -x PATH");
    else
        ppi_set_error("cannot run %s: %s", name, strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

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

/* Abstract, so that no kill can leave a file behind. */
static bool open_notice_socket(struct host_setup *setup)
{
    char *noise = random_text(16);
    setup->notify_address = text_format("pprun-%s", noise);
    free(noise);
    struct sockaddr_un address;
    socklen_t size = ppi_abstract_address(setup->notify_address, &address);
    setup->notify_socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (setup->notify_socket < 0 ||
        setsockopt(setup->notify_socket, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) != 0 ||
        bind(setup->notify_socket, (struct sockaddr *)&address, size) != 0)
        return fail("cannot open a socket for the ranks' notices: %s", strerror(errno));
    return true;
}

static void add_root(struct host_setup *setup, struct ppi_ip ip, uint16_t port)
{
    union ppi_endpoint endpoint = ppi_endpoint_make(ip, port);
    char *before = setup->root;
    setup->root = text_format("%s%s%s", before ? before : "", before ? "," : "",
                              ppi_endpoint_text(&endpoint).text);
    free(before);
}

/* Every address, and no name: only the other ranks can find out which of them leads here. */
static bool reserve_root(struct host_setup *setup, struct ppi_port_range ports)
{
    struct ppi_interfaces interfaces = {0};
    if (!setup->job->one_host && ppi_interfaces_list(&interfaces, ppi_thread_error()) != PP_OK)
        return false;
    struct ppi_ip loopback = ppi_ip_loopback();
    uint16_t port;
    bool ok = ppi_reserve_port(interfaces.count ? NULL : &loopback, ports, &setup->root_port,
                               &port) == PP_OK;
    for (size_t i = 0; ok && i < interfaces.count; i++)
        add_root(setup, interfaces.list[i].ip, port);
    if (ok && interfaces.count == 0)
        add_root(setup, loopback, port);
    ppi_interfaces_free(&interfaces);
    return ok;
}

static bool enter_directory(const struct host_setup *setup)
{
    /* On the head's host we are there already, even if its path is closed to us. */
    return setup->host->local || chdir(setup->job->directory) == 0 ||
           fail("cannot enter the working directory %s: %s; run pprun from one that every host has",
                setup->job->directory, strerror(errno));
}

int host_setup_prepare(struct host_setup *setup, const struct job *job,
                       struct ppi_settings *settings)
{
    const struct host *host = &job->hosts.items[0];
    *setup = (struct host_setup){.job = job, .host = host, .notify_socket = -1, .root_port = -1};
    setup->programs = allocate(job->command_count, sizeof *setup->programs);
    ppi_settings_init(settings);
    if (!raise_file_limit(setup) || !enter_directory(setup))
        return EXIT_FAILURE;
    /* Only now, because PP_CONFIG_FILE may be relative to the directory. */
    job_load_settings(job, settings);
    if (!open_notice_socket(setup) ||
        (host->first_rank == 0 && !reserve_root(setup, settings->port_range)))
        return EXIT_FAILURE;

    size_t last = job_command_of(job, host->first_rank + host->ranks - 1);
    for (size_t command = job_command_of(job, host->first_rank); command <= last; command++) {
        int status = find_program(setup, command);
        if (status != 0)
            return status;
    }
    cpu_plan_make(&setup->cpus, job->binding, host->ranks);
    return 0;
}

static void set_variables(const struct host_setup *setup, uint32_t local_rank)
{
    const struct job *job = setup->job;
    /* Else Debian's libfabric brings in signal handlers that turn a crash into exit status 1. */
    setenv("IPATH_NO_BACKTRACE", "1", false);
    setenv("PWD", job->directory, true);
    for (size_t i = 0; i < job->variables.count; i++)
        putenv(job->variables.items[i]);
    putenv(text_format("PP_RANK=%" PRIu32, setup->host->first_rank + local_rank));
    putenv(text_format("PP_SIZE=%" PRIu32, job->size));
    putenv(text_format("PP_LOCAL_RANK=%" PRIu32, local_rank));
    setenv("PP_ROOT", setup->root, true);
    setenv("PP_SECRET", job->secret, true);
    /* For notices. A rank may change PP_RANK, to start a job of its own. */
    putenv(text_format("PP_LAUNCH_RANK=%" PRIu32, setup->host->first_rank + local_rank));
    setenv("PP_LAUNCH_SOCKET", setup->notify_address, true);
    if (setup->deadline)
        putenv(text_format("PP_LAUNCH_DEADLINE=%" PRIu64, setup->deadline));
}

void exec_rank(const struct host_setup *setup, uint32_t local_rank, const int *streams)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(streams[fd], fd);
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

void host_setup_free(struct host_setup *setup)
{
    for (size_t i = 0; i < setup->job->command_count; i++)
        free(setup->programs[i]);
    free(setup->programs);
    cpu_plan_free(&setup->cpus);
    close_fd(&setup->notify_socket);
    close_fd(&setup->root_port);
    free(setup->notify_address);
    free(setup->root);
    free(setup->failure);
}
