/* The log: lines for stderr or the program's handler, at the level of the setting `log`. */
#pragma once

#include <parcelport.h>

#include "base/line.h"

/* Indexed by level, and terminated by NULL. */
extern const char *const ppi_log_level_names[];

struct ppi_log {
    pp_log_level level;
    int rank;               /* -1 while unknown. */
    pp_log_handler handler; /* NULL for stderr. */
    void *user;
};

/* Lines that wait for the program's handler. The struct starts as zeros. */
struct ppi_log_lines {
    struct ppi_log_entry *first, *last;
    unsigned count, dropped;
};

/* Collects this thread's lines in `lines` and keeps them from the handler, until a call with
 * NULL. */
void ppi_log_postpone_to(struct ppi_log_lines *lines);
/* Gives the collected lines to the handler, and frees them. */
void ppi_log_postponed(const struct ppi_log *log, struct ppi_log_lines *lines);

/* Logging leaves errno and pp_last_error as they were. */
void ppi_log(const struct ppi_log *log, pp_log_level level, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));
/* Logs a line of statistics, whatever the level is set to. */
void ppi_log_stats(const struct ppi_log *log, const struct ppi_line *line);
