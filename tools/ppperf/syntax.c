/* The table of options, from which both getopt's arguments and the help are made. */
#include "syntax.h"

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "message.h"

#define NO_GPU "parcelport moves host memory, not a GPU's"
#define NO_DAEMON "parcelport has no offload daemon"

const struct syntax all_options[] = {
    {'t', OF_A_TEST, "-t", "TEST", "The test to run"},
    {'s', OF_A_TEST, "-s", "SIZES",
     "Bytes in a message (8). 16,48 is two pieces, and 1024:16 is 16 of 1024"},
    {'n', OF_A_TEST, "-n", "COUNT", "Iterations (1000000; fewer in a sweep)"},
    {'w', OF_A_TEST, "-w", "COUNT",
     "Iterations before the clock starts (a tenth of -n, up to 10000 or 1 GiB)"},
    {'O', OF_A_TEST, "-O", "COUNT",
     "The most transfers begun and not yet done (32 in a stream or alltoall, else 1)"},
    {'W', OF_A_TEST, "-W", "COUNT",
     "In a stream, wait after this many until all have arrived (0: never)"},
    {'H', OF_A_TEST, "-H", "SIZE",
     "Bytes of header, sent as the body. Part of -s, except in ucp_ tests (0)"},
    {'i', OF_A_TEST, "-i", "SIZE", "From the start of one piece to the next (0: they adjoin)"},
    {'D', OF_A_TEST, "-D", "LAYOUT",
     "short or bcopy: a body. zcopy or shortiov: chunks. Or iov or contig,\n"
     "for the sender and then for the receiver, as in iov,contig"},
    {'r', OF_A_TEST, "-r", "MODE",
     "recv: into the receiver's buffer (default). recv_data: left in the library's"},
    {'U', OF_A_TEST, "-U", NULL, "Receive with no placer: the handler copies the chunks"},
    {'y', OF_A_TEST, "-y", NULL, "The same as -U"},
    {'m', OF_A_TEST, "-m", "TYPE[,TYPE]",
     "The send and receive buffers: host, from malloc (default), or alloc"},
    {'z', OF_A_TEST, "-z", NULL, "The same as -m alloc: memory from pp_alloc, registered once"},
    {'T', OF_A_TEST, "-T", "COUNT", "Threads, each running the test on a lane of its own (1)"},
    {'M', OF_A_TEST, "-M", "MODE", "The setting `threads`: single, serialized (the same) or multi"},
    {'E', OF_A_TEST, "-E", "MODE",
     "Wait by poll, in pp_progress (default), or sleep, in pp_wait (collectives)"},
    {'A', OF_A_TEST, "-A", "MODE",
     "thread, thread_spinlock or thread_mutex: the setting progress_threads=1"},
    {'B', OF_A_TEST, "-B", NULL, "Register memory on demand: the setting host_odp=on"},
    {'x', OF_A_TEST, "-x", "PROVIDER",
     "The setting `provider`. UCX's names, such as posix and rc_verbs, work too"},
    {'d', OF_A_TEST, "-d", "DEVICES", "The setting `devices`"},
    {'R', OF_A_TEST, "-R", "PERCENT", "The percentile to report (50)"},
    {'q', OF_A_TEST, "-q", NULL, "Print no notes, and none of the library's warnings"},
    {OPTION_SWEEP, OF_A_TEST, "--sweep", "[FROM:TO]",
     "Run at each size from FROM to TO, doubling (1 to -s, or else to 4M)"},
    {OPTION_VERIFY, OF_A_TEST, "--verify", NULL,
     "Check every byte and result. The figures then include the checking"},
    {'V', OF_A_TEST, "-V", NULL, "The same as --verify"},
    {OPTION_READ, OF_A_TEST, "--read", NULL, "The receiver reads every cache line of each payload"},
    {OPTION_OFFSETS, OF_A_TEST, "--offsets", "SEND,RECV",
     "Bytes from a page boundary to the send and receive buffers (0,0)"},

    {'p', OF_COMMAND, "-p", "PORT", "The server's TCP port (13337). 0 lets the server choose"},
    {'6', OF_COMMAND, "-6", NULL, "Server and client meet over IPv6"},
    {'l', OF_COMMAND, "-l", NULL, "Loopback: one process, sending to itself"},
    {'b', OF_COMMAND, "-b", "FILE",
     "Run each line of FILE: a name, then options. Up to 32 files multiply"},
    {'c', OF_COMMAND, "-c", "CPUS", "Keep this process to these CPUs, as in 0,2-3"},
    {'f', OF_COMMAND, "-f", NULL, "Print only the final figures, without a line each second"},
    {'v', OF_COMMAND, "-v", NULL, "Print CSV"},
    {OPTION_JSON, OF_COMMAND, "--json", NULL, "Print one line of JSON for each test"},
    {'N', OF_COMMAND, "-N", NULL, "Separate thousands in the table"},
    {'h', OF_COMMAND, "-h", NULL, "Print this help"},
    {'h', OF_COMMAND, "--help", NULL, "The same as -h"},
    {OPTION_VERSION, OF_COMMAND, "--version", NULL, "Print the version"},

    {'C', ALWAYS_SO, "-C", NULL, "a handler takes parcels from any rank"},
    {'I', ALWAYS_SO, "-I", NULL, "every port can be woken; -E sleep makes use of it"},
    {'e', ALWAYS_SO, "-e", NULL, "failed links and ranks are always handled"},

    {'o', UNSUPPORTED, "-o", NULL, "the target of an access has to make progress"},
    {'S', UNSUPPORTED, "-S", NULL, "there is no synchronous send; try -t call_lat, or -W 1"},
    {'X', UNSUPPORTED, "-X", NULL, "PP_LOG=info and PP_STATS=on say how messages went"},
    {'P', UNSUPPORTED, "-P", "0|1", "a launcher is found unasked; a HOST or -l passes it over"},
    {'K', UNSUPPORTED, "-K", "CA:PORT", "ranks meet over TCP, not by management datagrams"},
    {'a', UNSUPPORTED, "-a", "DEVICE", NO_GPU},
    {'L', UNSUPPORTED, "-L", "LEVEL", NO_GPU},
    {'F', UNSUPPORTED, "-F", "COUNT", NO_GPU},
    {'Y', UNSUPPORTED, "-Y", "MODE", NO_GPU},
    {'g', UNSUPPORTED, "-g", "ADDRESS", NO_DAEMON},
    {'G', UNSUPPORTED, "-G", "ADDRESS", NO_DAEMON},
    {0},
};

enum { ROWS = sizeof all_options / sizeof *all_options, NO_OPTION = 1 };

struct grammar {
    char letters[2 + 2 * ROWS];
    struct option names[ROWS];
};

static void fill_grammar(struct grammar *grammar)
{
    /* getopt returns words that are not options in order, and prints nothing. */
    *grammar = (struct grammar){.letters = "-:"};
    char *letter = grammar->letters + strlen(grammar->letters);
    struct option *name = grammar->names;
    for (const struct syntax *row = all_options; row->code; row++) {
        const int has_value = !row->value          ? no_argument
                              : *row->value == '[' ? optional_argument
                                                   : required_argument;
        if (row->name[1] == '-') {
            *name++ = (struct option){row->name + 2, has_value, NULL, row->code};
        } else {
            *letter++ = (char)row->code;
            if (row->value)
                *letter++ = ':';
        }
    }
}

static const struct syntax *row_of(int code)
{
    const struct syntax *row = all_options;
    while (row->code && row->code != code)
        row++;
    return row->code ? row : NULL;
}

bool read_options(int count, char **words, option_taker *take, void *user)
{
    struct grammar grammar;
    fill_grammar(&grammar);
    optind = 0;
    for (int code; (code = getopt_long(count, words, grammar.letters, grammar.names, NULL)) >= 0;) {
        const char *value = optarg;
        uint64_t from, to;
        if (code == ':')
            return refuse("%s needs a value", words[optind - 1]);
        if (code == '?' && optopt == 0)
            return refuse("there is no option %.80s", words[optind - 1]);
        if (code == '?' && row_of(optopt))
            return refuse("%s takes no value", row_of(optopt)->name);
        if (code == '?')
            return refuse("there is no option -%c", isgraph((unsigned char)optopt) ? optopt : '?');
        /* getopt takes an optional value only after `=`. No host's name looks like a range. */
        if (code == OPTION_SWEEP && !value && optind < count &&
            scan_pair(words[optind], ':', &from, &to))
            value = words[optind++];
        if (!take(code == NO_OPTION ? NULL : row_of(code), value, user))
            return false;
    }
    while (optind < count)
        if (!take(NULL, words[optind++], user))
            return false;
    return true;
}

/* A number that is too large gives MOST + 1. */
bool scan_number(const char **text, uint64_t *number)
{
    static const char units[] = "KMG";
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    const uint64_t value = strtoull(*text, &end, 10);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    const int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    *number = value > MOST >> shift ? MOST + 1 : value << shift;
    *text = end + (unit != NULL);
    return true;
}

bool scan_pair(const char *text, char between, uint64_t *first, uint64_t *second)
{
    return scan_number(&text, first) && *text++ == between && scan_number(&text, second) && !*text;
}

bool parse_number(const struct syntax *option, const char *text, uint64_t least, uint64_t most,
                  uint64_t *number)
{
    const char *end = text;
    if (!scan_number(&end, number) || *end)
        return refuse("%s takes a whole number, not '%.80s'", option->name, text);
    if (*number > most)
        return refuse("%s %.80s is too large; the most is %" PRIu64, option->name, text, most);
    return *number >= least || refuse("%s must be at least %" PRIu64, option->name, least);
}
