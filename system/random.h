/* Random bytes that are fit for secrets and names, and their hexadecimal form. */
#pragma once

#include <parcelport.h>

#include <stdbool.h>

/* `size` is at most 256, up to which getrandom is never interrupted halfway. */
pp_status ppi_random(void *bytes, size_t size);

/* Random words that are fetched from the kernel in batches. It starts as zeros. */
struct ppi_random_words {
    uint64_t words[32];
    unsigned left;
};

/* Returns false if the kernel gives no random bytes. Leaves the thread's last error as it is. */
bool ppi_random_word(struct ppi_random_words *batch, uint64_t *word);

/* Writes 2 * size hexadecimal digits and a NUL. */
void ppi_hex(const void *bytes, size_t size, char *text);
