/* What all targets share: the way in, the reading of an input, and the checking of seeds. */
#include "tests/fuzz/fuzz.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/error.h"

#define NO_MESSAGE "none"

struct draft draft;
static const char *corpus;
static int wrong_seeds;

void fail_requirement(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: %s does not hold; the last error is '%s'\n", file, line, condition,
            pp_last_error());
    abort();
}

void *allocate_exactly(size_t size)
{
    void *block = calloc(1, size ? size : 1);
    require(block);
    return block;
}

void look_at(const void *bytes, size_t size)
{
    static uint8_t room[64 * PPI_KIB];
    for (size_t done = 0; done < size; done += sizeof room) {
        memcpy(room, (const uint8_t *)bytes + done, ppi_min(size - done, sizeof room));
        __asm__("" : : "r"(room) : "memory");
    }
}

int refused(void)
{
    require(strcmp(pp_last_error(), NO_MESSAGE) != 0);
    return REFUSED;
}

/* ---- Inputs ---- */

struct input take_part(struct input *input, size_t size)
{
    const struct input part = {input->at, ppi_min(size, input->left)};
    input->at += part.left;
    input->left -= part.left;
    return part;
}

void take(struct input *input, void *to, size_t size)
{
    const struct input part = take_part(input, size);
    memset(to, 0, size);
    ppi_copy(to, part.at, part.left);
}

uint8_t take_byte(struct input *input)
{
    uint8_t byte;
    take(input, &byte, 1);
    return byte;
}

char *take_text(struct input *input)
{
    const struct input rest = take_part(input, input->left);
    char *text = strndup((const char *)rest.at, rest.left);
    require(text);
    return text;
}

const char *take_file(struct input *input)
{
    static int fd = -1;
    static char path[32];
    if (fd < 0) {
        fd = memfd_create("input", MFD_CLOEXEC);
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    }
    const struct input rest = take_part(input, input->left);
    require(ftruncate(fd, 0) == 0 && pwrite(fd, rest.at, rest.left, 0) == (ssize_t)rest.left);
    return path;
}

static int run(const uint8_t *data, size_t size)
{
    ppi_set_error(NO_MESSAGE);
    return fuzz_one(data, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    run(data, size);
    return 0;
}

/* ---- Seeds ---- */

void put(const void *bytes, size_t size)
{
    require(size <= sizeof draft.bytes - draft.size);
    ppi_copy(draft.bytes + draft.size, bytes, size);
    draft.size += size;
}

void put_text(const char *text)
{
    put(text, strlen(text));
}

static void save_draft(const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", corpus, name);
    FILE *file = fopen(path, "we");
    if (!file || fwrite(draft.bytes, 1, draft.size, file) != draft.size || fclose(file) != 0) {
        perror(path);
        exit(EXIT_FAILURE);
    }
}

void seed(const char *name, int expected)
{
    if (corpus)
        save_draft(name);
    const int outcome = run(draft.bytes, draft.size);
    if (outcome != expected) {
        fprintf(stderr, "the seed %s gives %d, not %d; the last error is '%s'\n", name, outcome,
                expected, pp_last_error());
        wrong_seeds++;
    }
    draft.size = 0;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    /* Or a developer's own settings would change what an input does. */
    clearenv();
    if (*argc < 2 || strcmp((*argv)[1], "--seeds") != 0)
        return 0;
    corpus = (*argv)[2];
    fuzz_seeds();
    exit(wrong_seeds ? EXIT_FAILURE : EXIT_SUCCESS);
}
