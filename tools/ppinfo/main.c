/* ppinfo shows this host's providers, devices, rails and settings, and checks the rails of a job.
 */
#include <getopt.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/units.h"
#include "ppinfo.h"
#include "system/locality.h"

enum { EXIT_USAGE = 2 };

static const char help[] =
    "usage: ppinfo [--settings] [--json]\n"
    "       pprun -H HOST,HOST... ppinfo --check [--timeout TIME] [--json]\n"
    "\n"
    "Lists this host's providers and devices, and the rails that a job would use, with the reason\n"
    "for each one left out. It reads PP_* and PP_CONFIG_FILE as a program does.\n"
    "\n"
    "  --settings      Show each setting's value, and where it came from\n"
    "  --check         Try every pair of the job's hosts on every rail, and print a matrix\n"
    "  --timeout TIME  How long --check waits for a silent rail (5s)\n"
    "  --json          Print one line of JSON\n"
    "  -h, --help      Print this help\n"
    "  -V, --version   Print the version\n"
    "\n"
    "The exit status is 1 for bad settings or a failed check, and 2 for bad usage.\n";

void run_out_of_memory(void)
{
    fputs("ppinfo: out of memory\n", stderr);
    exit(EXIT_FAILURE);
}

void *resize(void *block, size_t count, size_t size)
{
    block = reallocarray(block, count > 0 ? count : 1, size);
    if (!block)
        run_out_of_memory();
    return block;
}

void *allocate(size_t count, size_t size)
{
    return memset(resize(NULL, count, size), 0, count * size);
}

#define refuse(...) ppi_fail(PP_ERR_ARGUMENT, __VA_ARGS__)

/* `word` is the argument that getopt finished last. */
static pp_status apply(int letter, const char *word, struct options *options)
{
    const enum mode mode = letter == 's' ? SHOW_SETTINGS : CHECK_RAILS;
    switch (letter) {
    case 's':
    case 'c':
        if (options->mode != SHOW_HOST && options->mode != mode)
            return refuse("--settings and --check do not go together");
        options->mode = mode;
        return PP_OK;
    case 't':
        if (!ppi_parse_time(optarg, &options->timeout) || options->timeout < PPI_MILLISECOND ||
            options->timeout > 3600 * PPI_SECOND)
            return refuse("--timeout is '%s', but must be a time from 1ms to 1h", optarg);
        return PP_OK;
    case 'j':
        options->json = true;
        return PP_OK;
    case 'h':
        options->wants_help = true;
        return PP_OK;
    case 'V':
        options->wants_version = true;
        return PP_OK;
    case ':':
        return refuse("%s needs a value", word);
    default:
        return strncmp(word, "--", 2) == 0 && (optopt == 0 || strchr(word, '='))
                   ? refuse("there is no option %s", word)
                   : refuse("there is no option -%c", optopt);
    }
}

static pp_status parse_options(int argc, char **argv, struct options *options)
{
    static const struct option known[] = {
        {"settings", no_argument, NULL, 's'},
        {"check", no_argument, NULL, 'c'},
        {"timeout", required_argument, NULL, 't'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    *options = (struct options){0};
    for (int letter; (letter = getopt_long(argc, argv, ":hV", known, NULL)) != -1;)
        if (apply(letter, argv[optind - 1], options) != PP_OK)
            return PP_ERR_ARGUMENT;
    if (optind < argc)
        return refuse("unexpected argument '%s'", argv[optind]);
    if (options->timeout != 0 && options->mode != CHECK_RAILS)
        return refuse("--timeout is for --check");
    if (options->timeout == 0)
        options->timeout = 5 * PPI_SECOND;
    return PP_OK;
}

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

/* A rank that is bound to one NUMA node may leave out the NICs of the others. */
static void unbind(void)
{
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, &all);
}

/* Through pp_open, so that it accepts exactly the settings that a program would. */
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
        fputs(help, stdout);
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
