/* Gets random bytes from the kernel, which blocks only until its generator has first been
 * seeded. */
#include "system/random.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/error.h"
#include "system/descriptors.h"

static bool fill(void *bytes, size_t size)
{
    assert(size <= 256);
    while (getrandom(bytes, size, 0) != (ssize_t)size)
        if (errno != EINTR)
            return false;
    return true;
}

pp_status ppi_random(void *bytes, size_t size)
{
    if (fill(bytes, size))
        return PP_OK;
    return ppi_fail(PP_ERR_BOOTSTRAP, "cannot get random bytes from the kernel: %s",
                    ppi_errno_text(errno).text);
}

bool ppi_random_word(struct ppi_random_words *batch, uint64_t *word)
{
    if (batch->left == 0 && fill(batch->words, sizeof batch->words))
        batch->left = sizeof batch->words / sizeof *batch->words;
    if (batch->left == 0)
        return false;
    *word = batch->words[--batch->left];
    return true;
}

void ppi_hex(const void *bytes, size_t size, char *text)
{
    for (size_t i = 0; i < size; i++)
        snprintf(text + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
}
