/* ppinfo shows this host's providers, devices, rails and settings, and checks the rails of a job.
 */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "ppinfo.h"
#include "system/locality.h"

enum { EXIT_USAGE = 2 };

struct json begin_report(void)
{
    struct json json = {0};
    json_open(&json, NULL, '{');
    json_text(&json, "version", pp_version());
    json_text(&json, "host", ppi_host_name().text);
    return json;
}

static void print_version(const struct options *options)
{
    if (options->json) {
        struct json json = begin_report();
        json_close(&json, '}');
    } else {
        printf("ppinfo (parcelport) %s\n", pp_version());
    }
}

int report_failure(pp_status status, bool as_json_too)
{
    fprintf(stderr, "ppinfo: %s\n", pp_last_error());
    if (as_json_too) {
        struct json json = begin_report();
        json_text(&json, "error", pp_last_error());
        json_close(&json, '}');
    }
    return status == PP_ERR_ARGUMENT ? EXIT_USAGE : EXIT_FAILURE;
}

/* Lets the process run on any processor. A rank that is bound to one NUMA node might leave out the
 * NICs of the other nodes, and the check should test them all. */
static void unbind(void)
{
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, &all);
}

/* Opens a port with pp_open, so that ppinfo accepts exactly the settings that a program would. */
static int run(const struct options *options)
{
    static int (*const modes[])(struct ppi_job *, const struct options *) = {
        [SHOW_HOST] = show_host, [SHOW_SETTINGS] = show_settings, [CHECK_RAILS] = check_rails};
    if (options->mode == CHECK_RAILS)
        unbind();
    pp_port *port;
    pp_status status = pp_open(NULL, &port);
    if (status != PP_OK)
        return report_failure(status, options->json);
    int exit_status = modes[options->mode](port->job, options);
    pp_close(port);
    return exit_status;
}

int main(int argc, char **argv)
{
    struct options options;
    if (parse_options(argc, argv, &options) != PP_OK) {
        fprintf(stderr, "ppinfo: %s; see ppinfo --help\n", pp_last_error());
        return EXIT_USAGE;
    }
    int status = EXIT_SUCCESS;
    if (options.wants_help)
        fputs(options_help, stdout);
    else if (options.wants_version)
        print_version(&options);
    else
        status = run(&options);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fputs("ppinfo: cannot write to standard output\n", stderr);
        return EXIT_FAILURE;
    }
    return status;
}
