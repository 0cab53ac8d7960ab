/* Validates a test's options as a whole. */
#pragma once

#include "options.h"

/* Refuses options that conflict, and fills in the defaults. */
bool validate_options(struct options *options);

/* Prints which options have no effect, and which test replaces a requested one. The options must
 * have been validated. */
void print_notes(const struct options *options);
