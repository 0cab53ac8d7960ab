/* The list of options, and how words are parsed into options. options.c and command.c give the
 * options their meaning. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* An option's code is its letter, or one of these. */
enum {
    OPTION_SWEEP = 128,
    OPTION_VERIFY,
    OPTION_READ,
    OPTION_OFFSETS,
    OPTION_JSON,
    OPTION_VERSION,
    OPTION_CODES
};

enum scope {
    OF_A_TEST,   /* On the command line, or on a line of a batch file. */
    OF_COMMAND,  /* Only on the command line. */
    ALWAYS_SO,   /* An option of ucx_perftest for what parcelport always does. */
    UNSUPPORTED, /* An option of ucx_perftest that ppperf refuses. */
};

struct syntax {
    int code;
    enum scope scope;
    const char *name;
    const char *value; /* Its name in the help: NULL for none, in brackets if it may be left out. */
    const char *help;  /* For the last two scopes, this is also the note or the reason. */
};

/* The table ends with a row of zeros. */
extern const struct syntax all_options[];

/* `option` is NULL for a word that is no option. `value` is NULL where there is none. */
typedef bool option_taker(const struct syntax *option, const char *value, void *user);

/* Passes the options of words[1] to words[count - 1] to `take`, until `take` or the parser refuses
 * one. This uses getopt, so it is only for the main thread. */
bool read_options(int count, char **words, option_taker *take, void *user);

/* Reads one number, which may end in K, M or G, and moves `*text` past it. */
bool scan_number(const char **text, uint64_t *number);
/* Whether all of `text` is two such numbers with `between` between them. */
bool scan_pair(const char *text, char between, uint64_t *first, uint64_t *second);
/* Refuses, in the option's name, anything but one number in the range. */
bool parse_number(const struct syntax *option, const char *text, uint64_t least, uint64_t most,
                  uint64_t *number);

/* The limit of any count or size, so that a few thousand of them add up without overflow. */
#define MOST (UINT64_C(1) << 50)
