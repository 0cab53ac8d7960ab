/* Parses Slurm's compressed lists of hosts and of task counts. */
#pragma once

#include <parcelport.h>

enum { PPI_NODELIST_MAX_HOSTS = 1 << 20, PPI_NODELIST_MAX_NAME = 255 };

struct ppi_nodelist {
    char **names;
    size_t count;
};

/* Both parsers fail with PP_ERR_BOOTSTRAP, and then leave nothing to free. `where` names the text
 * in the error message, as in "SLURM_JOB_NODELIST". On success there is at least one entry. */

/* Expands a list such as "h-[008-011,20]" or "r[1-2]n[1-2],x". */
pp_status ppi_nodelist_expand(const char *text, const char *where, struct ppi_nodelist *list);
void ppi_nodelist_free(struct ppi_nodelist *list);

/* "2(x3),1" gives 2, 2, 2 and 1, one count for each host. The caller frees *tasks. */
pp_status ppi_task_counts_expand(const char *text, const char *where, int **tasks, size_t *hosts);
