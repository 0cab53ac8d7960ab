/* Random bytes that are fit for secrets and names, and their hexadecimal form. */
#pragma once

#include <parcelport.h>

/* `size` is at most 256, up to which getrandom is never interrupted halfway. */
pp_status ppi_random(void *bytes, size_t size);

/* Writes 2 * size hexadecimal digits and a NUL. */
void ppi_hex(const void *bytes, size_t size, char *text);
