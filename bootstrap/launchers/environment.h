/* Reads the environment variables that launchers set. An empty variable counts as unset. */
#pragma once

#include <stdbool.h>

#include <parcelport.h>

/* Returns NULL if the variable is unset. */
const char *ppi_variable(const char *name);
const char *ppi_variable_or(const char *name, const char *fallback);
/* Returns false if the variable is unset, or is no number. */
bool ppi_variable_count(const char *name, uint64_t *count);
/* Fails unless the variable is a number from `least` to `most`. */
pp_status ppi_variable_number(const char *name, int least, int most, int *number);

/* Whether `name` was set by a nearer ancestor of this process than `other` was. False if one
 * ancestor set both, or if /proc does not show which is nearer. */
bool ppi_variable_is_newer(const char *name, const char *other);
