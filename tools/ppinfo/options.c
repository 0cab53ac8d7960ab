/* Reads the command line. */
#include "options.h"

#include <getopt.h>
#include <string.h>

#include "base/error.h"
#include "base/units.h"

const char options_help[] =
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

pp_status parse_options(int argc, char **argv, struct options *options)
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
