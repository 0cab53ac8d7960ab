/* The value of the setting `peer_affinity`. */
#ifndef PPI_AFFINITY_H
#define PPI_AFFINITY_H

#include <stdbool.h>
#include <stddef.h>

#include <parcelport.h>

enum ppi_affinity { PPI_PAIR_ANY, PPI_PAIR_BY_NAME, PPI_PAIR_IN_GROUPS };

enum { PPI_MAX_GROUPS = 64 };

/* The text may be NULL everywhere here, which is `any`. */
pp_status ppi_affinity_check(const char *text);

/* The rest is for a text that has passed. */
enum ppi_affinity ppi_affinity_kind(const char *text);
unsigned ppi_affinity_group_count(const char *text);
/* Groups are numbered from 1. 0 for a name that is in none. */
unsigned ppi_affinity_group_of(const char *text, const char *name);

#endif
