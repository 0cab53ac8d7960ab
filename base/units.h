/* Numbers as people type them and read them: counts, sizes, times and switches. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Times are in nanoseconds everywhere inside the library. */
#define PPI_MICROSECOND UINT64_C(1000)
#define PPI_MILLISECOND (1000 * PPI_MICROSECOND)
#define PPI_SECOND (1000 * PPI_MILLISECOND)
#define PPI_NEVER UINT64_MAX

/* Each parser takes the whole text or returns false, and ignores the locale. */
bool ppi_parse_count(const char *text, uint64_t *count);
/* Accepts "4096", "4K", "1.5 MiB" or "2gb". All units are binary. */
bool ppi_parse_size(const char *text, uint64_t *bytes);
/* Accepts "250us", "1.5s", "2m" or "1h". A bare number is in seconds. */
bool ppi_parse_time(const char *text, uint64_t *nanoseconds);
bool ppi_parse_switch(const char *text, bool *on);

/* Returned by value, so that `ppi_size_text(n).text` can be an argument of printf. */
struct ppi_text {
    char text[32];
};

/* Both use the largest unit that is exact, in a form that the parsers above accept. */
struct ppi_text ppi_size_text(uint64_t bytes);
struct ppi_text ppi_time_text(uint64_t nanoseconds);
