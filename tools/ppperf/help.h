/* The text of --help. */
#ifndef PPPERF_HELP_H
#define PPPERF_HELP_H

void print_help(void);

#endif
