/* The value of the setting `peer_affinity`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include <parcelport.h>

enum ppi_affinity { PPI_PAIR_ANY, PPI_PAIR_BY_NAME, PPI_PAIR_IN_GROUPS };

enum { PPI_MAX_GROUPS = 64 };

/* Every function here accepts NULL for the text, which means `any`. */
pp_status ppi_affinity_check(const char *text);

/* The other functions require a text that has passed the check. */
enum ppi_affinity ppi_affinity_kind(const char *text);
unsigned ppi_affinity_group_count(const char *text);
/* Returns the name's group, counted from 1, or 0 if the name is in no group. */
unsigned ppi_affinity_group_of(const char *text, const char *name);
