/* pprun starts the ranks of a job and supervises them. tree/protocol.h shows how its parts fit. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/pprun/daemon/daemon.h"
#include "tools/pprun/daemon/reaper.h"
#include "tools/pprun/frontend/frontend.h"
#include "tools/pprun/trace/merge.h"
#include "tools/pprun/tree/protocol.h"
#include "tools/pprun/util/system.h"

/* Otherwise a pipe of ours could become descriptor 0, 1 or 2. */
static void fill_closed_standard_streams(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    close_fd(&fd);
}

/* If pprun is itself a rank, these variables describe the outer job and not the one it starts. */
static void forget_outer_launcher(void)
{
    struct strings names = {0};
    for (char **variable = environ; *variable; variable++)
        if (is_launcher_variable(*variable))
            strings_add(&names, text_copy(*variable, strcspn(*variable, "=")));
    for (size_t i = 0; i < names.count; i++)
        unsetenv(names.items[i]);
    strings_free(&names);
}

static void print_placement(const struct hosts *hosts)
{
    for (const struct host *host = hosts->items; host < hosts->items + hosts->count; host++)
        for (uint32_t i = 0; i < host->ranks; i++)
            printf("%" PRIu32 " %s\n", host->first_rank + i, host_spelling(host, i));
}

static int run(const struct options *options, struct job *job)
{
    bool is_done = true;
    if (options->help)
        fputs(options_help, stdout);
    else if (options->version)
        printf("pprun (parcelport) %s\n", pp_version());
    else if (options->trace_to_merge)
        is_done = merge_trace(options->trace_to_merge);
    else if (options->dry_run)
        print_placement(&job->hosts);
    else
        return frontend_run(options, job);
    if (fflush(stdout) != 0 || ferror(stdout))
        die("write to stdout");
    if (!is_done)
        fprintf(stderr, "pprun: %s\n", pp_last_error());
    return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    fill_closed_standard_streams();
    forget_outer_launcher();
    if (argc == 2 && strcmp(argv[1], DAEMON_OPTION) == 0)
        return reaper_run(daemon_run);

    struct options options;
    struct job job;
    int status = EXIT_USAGE;
    if (options_parse(argv + (argc > 0), &options, &job))
        status = run(&options, &job);
    else
        fprintf(stderr, "pprun: %s\n", pp_last_error());
    job_free(&job);
    return status;
}
