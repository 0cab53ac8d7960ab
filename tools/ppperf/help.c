/* Prints the tables of tests and options. */
#include "help.h"

#include <stdio.h>

#include "syntax.h"
#include "test.h"

enum { TERM_WIDTH = 21 };

static void print_entry(const char *term, const char *text)
{
    printf("  %-*s", TERM_WIDTH, term);
    for (; *text; text++)
        if (*text == '\n')
            printf("\n  %*s", TERM_WIDTH, "");
        else
            putchar(*text);
    putchar('\n');
}

static void print_options(const char *heading, enum scope scope)
{
    printf("\n%s:\n", heading);
    for (const struct syntax *row = all_options; row->code; row++) {
        char term[64];
        snprintf(term, sizeof term, "%s %s", row->name, row->value ? row->value : "");
        if (row->scope == scope)
            print_entry(term, row->help);
    }
}

void print_help(void)
{
    puts("usage: ppperf [OPTION...]                     the server\n"
         "       ppperf HOST -t TEST [OPTION...]        its client, which prints the figures\n"
         "       ppperf -l -t TEST [OPTION...]          one process\n"
         "       pprun -n 2 ppperf -t TEST [OPTION...]  under this or any other launcher\n\n"
         "Measures parcelport's latency, bandwidth and rate, with ucx_perftest's command line.\n\n"
         "Tests (under a launcher, barrier and those after it take any number of ranks):");
    for (const struct test *const *test = all_tests; *test; test++)
        print_entry((*test)->name, (*test)->summary);
    puts("\nOther names for tests:");
    for (const struct alias *alias = all_aliases; alias->name; alias++)
        print_entry(alias->name, alias->test->name);

    print_options("Options of a test, on the command line or in a batch file", OF_A_TEST);
    print_options("Options of the command line alone", OF_COMMAND);
    print_options("Options that only give a note, because", ALWAYS_SO);
    print_options("Options that are refused, because", UNSUPPORTED);
    puts("\nNumbers may end in K, M or G. These and MB are binary: 1M is 1048576.\n"
         "Other settings come from the environment, as in PP_COALESCE=off.\n"
         "The exit status is 1 if a test failed, and 2 for a bad option or a bad line.");
}
