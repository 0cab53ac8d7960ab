/* Parses and checks the command line. */
#include "options.h"

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "run.h"

#define UNSET UINT64_MAX
#define MOST (UINT64_C(1) << 60)

enum { OPTION_READ = 256, OPTION_OFFSETS };

static const struct test *const tests[] = {
    &am_lat, &am_bw, &call_lat, &signal_lat, &put_lat,   &put_bw,    &get,
    &get_bw, &fadd,  &barrier,  &broadcast,  &allgather, &allreduce, NULL};

static void print_help(void)
{
    puts("usage: pprun -n 2 ppperf -t TEST [OPTION...]\n\nTests (collectives take any number of "
         "ranks):");
    for (const struct test *const *test = tests; *test; test++)
        printf("  %-12s%s\n", (*test)->name, (*test)->summary);
    puts(
        "\nOptions:\n"
        "  -t TEST   The test to run\n"
        "  -s SIZE   Bytes in a message (8)\n"
        "  -n COUNT  Iterations (1000000)\n"
        "  -w COUNT  Iterations before the clock starts (a tenth of -n, up to 10000)\n"
        "  -O COUNT  In a stream, the most transfers begun and not yet done (32)\n"
        "  -W COUNT  In a stream, wait for an acknowledgement after this many messages (0: never)\n"
        "  -m TYPE   The buffers' memory: host, from malloc, or alloc, from pp_alloc (host)\n"
        "  -M MODE   The setting `threads`: single, serialized (the same) or multi\n"
        "  --read    In am_lat and am_bw, the receiver reads every cache line of each payload\n"
        "  --offsets SEND,RECEIVE  Bytes from a page boundary to each buffer (0,0)\n"
        "  -f        Print only the final figures, without a line each second\n"
        "  -v        Print CSV\n"
        "  -h        Print this help\n\n"
        "Numbers may end in K, M or G. These and MB are binary: 1M is 1048576.\n"
        "Settings come from the environment, as in `pprun -x PP_COALESCE=off`.");
}

/* Returns false. */
__attribute__((format(printf, 1, 2))) static bool refuse(const char *format, ...)
{
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    fprintf(stderr, "ppperf: %s; see ppperf --help\n", reason);
    return false;
}

static bool parse_number(int letter, const char *text, uint64_t least, uint64_t *number)
{
    static const char units[] = "KMG";
    char *end;
    uint64_t value = strtoull(text, &end, 10);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    if (!isdigit((unsigned char)*text) || end[unit != NULL] != '\0')
        return refuse("-%c takes a whole number, not '%s'", letter, text);
    if (value > MOST >> shift)
        return refuse("-%c %s is too large", letter, text);
    if (value < least)
        return refuse("-%c must be at least %" PRIu64, letter, least);
    *number = value << shift;
    return true;
}

static bool parse_test(const char *name, const struct test **found)
{
    for (const struct test *const *test = tests; *test; test++)
        if (strcmp((*test)->name, name) == 0) {
            *found = *test;
            return true;
        }
    return refuse("there is no test '%s'", name);
}

static bool parse_memory(const char *name, enum memory *memory)
{
    *memory = strcmp(name, "alloc") == 0 ? MEMORY_ALLOC : MEMORY_HOST;
    return *memory == MEMORY_ALLOC || strcmp(name, "host") == 0 ||
           refuse("-m takes host or alloc, not '%s'", name);
}

static bool parse_thread_mode(const char *name, const char **settings)
{
    const bool is_multi = strcmp(name, "multi") == 0;
    *settings = is_multi ? "threads=multi" : "threads=single";
    return is_multi || strcmp(name, "single") == 0 || strcmp(name, "serialized") == 0 ||
           refuse("-M takes single, serialized or multi, not '%s'", name);
}

static bool parse_offsets(const char *text, struct options *options)
{
    char *comma, *end = NULL;
    options->send_offset = strtoull(text, &comma, 10);
    if (isdigit((unsigned char)*text) && *comma == ',' && isdigit((unsigned char)comma[1]))
        options->receive_offset = strtoull(comma + 1, &end, 10);
    return (end && !*end && options->send_offset < PAGE && options->receive_offset < PAGE) ||
           refuse("--offsets takes SEND,RECEIVE, each below 4096, not '%s'", text);
}

/* `letter` is from getopt, and `word` is the argument that it finished last. */
static bool apply(int letter, const char *word, struct options *options)
{
    switch (letter) {
    case 't':
        return parse_test(optarg, &options->test);
    case 's':
        return parse_number(letter, optarg, 0, &options->size);
    case 'n':
        return parse_number(letter, optarg, 1, &options->iterations);
    case 'w':
        return parse_number(letter, optarg, 0, &options->warm_up);
    case 'O':
        return parse_number(letter, optarg, 1, &options->outstanding);
    case 'W':
        return parse_number(letter, optarg, 0, &options->window);
    case 'm':
        return parse_memory(optarg, &options->memory);
    case 'M':
        return parse_thread_mode(optarg, &options->settings);
    case OPTION_READ:
        options->reads = true;
        return true;
    case OPTION_OFFSETS:
        return parse_offsets(optarg, options);
    case 'f':
        options->final_only = true;
        return true;
    case 'v':
        options->csv = true;
        return true;
    case ':':
        return refuse("%s needs a value", word);
    default:
        if (optopt == 0 || optopt == 'h')
            return refuse("there is no option %s", word);
        return refuse("there is no option -%c", optopt);
    }
}

/* Checks the options against each other, and fills in those that were left out. */
static bool settle(struct options *options)
{
    const struct test *test = options->test;
    if (!test)
        return refuse("choose a test with -t");
    if (test->pace != STREAM && (options->window > 1 || options->outstanding > 1))
        return refuse("%s has one operation in flight, so -O and -W cannot be over 1", test->name);
    if (options->reads && test != &am_lat && test != &am_bw)
        return refuse("--read is for am_lat and am_bw");
    if (options->size == UNSET)
        options->size = test == &barrier ? 0 : 8;
    const char *wanted = test->objects_to ? test->objects_to(options->size) : NULL;
    if (wanted)
        return refuse("for %s, -s must be %s", test->name, wanted);
    if (options->outstanding == 0)
        options->outstanding = test->pace == ONE_AT_A_TIME ? 1 : 32;
    if (options->warm_up == UNSET)
        options->warm_up = least_of(options->iterations / 10, 10000);
    return true;
}

enum verdict parse_options(int argc, char **argv, struct options *options)
{
    static const struct option long_options[] = {
        {"help", no_argument, NULL, 'h'},
        {"read", no_argument, NULL, OPTION_READ},
        {"offsets", required_argument, NULL, OPTION_OFFSETS},
        {0}};
    *options = (struct options){.size = UNSET, .iterations = 1000000, .warm_up = UNSET};
    int letter;
    while ((letter = getopt_long(argc, argv, ":t:s:n:w:O:W:m:M:fvh", long_options, NULL)) != -1) {
        if (letter == 'h') {
            print_help();
            return OPTIONS_HELPED;
        }
        if (!apply(letter, argv[optind - 1], options))
            return OPTIONS_BAD;
    }
    if (optind < argc) {
        refuse("unexpected argument '%s'", argv[optind]);
        return OPTIONS_BAD;
    }
    return settle(options) ? OPTIONS_RUN : OPTIONS_BAD;
}
