/* What a fuzz target is written with. It defines the first two functions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { REFUSED = -1 };

/* Returns REFUSED, or a count of what the input achieved. The count is the target's own to define:
 * it lets a seed prove that it still gets as far as it was written to. */
int fuzz_one(const uint8_t *data, size_t size);
/* Calls `seed` for each input of the starting corpus. */
void fuzz_seeds(void);

/* A seed is what `put` was given since the last one. */
void put(const void *bytes, size_t size);
void put_text(const char *text);
#define PUT(type, ...) put(&(type){__VA_ARGS__}, sizeof(type))
void seed(const char *name, int expected);
/* What was put so far. It may be changed in place. */
extern struct draft {
    uint8_t bytes[1 << 16];
    size_t size;
} draft;

/* What is left of an input. Past its end, it gives zeros. */
struct input {
    const uint8_t *at;
    size_t left;
};

void take(struct input *input, void *to, size_t size);
uint8_t take_byte(struct input *input);
/* Up to `size` bytes, as an input of their own. */
struct input take_part(struct input *input, size_t size);
/* The rest, from malloc. */
char *take_text(struct input *input);
/* The path of a file in memory that holds the rest, until the next call. */
const char *take_file(struct input *input);

/* Ends the process, so that libFuzzer keeps the input. */
#define require(condition) \
    ((condition) ? (void)0 : fail_requirement(__FILE__, __LINE__, #condition))
_Noreturn void fail_requirement(const char *file, int line, const char *condition);

/* Zeroed, and not a byte more, so that the sanitizer sees any access past it. */
void *allocate_exactly(size_t size);
/* Has the sanitizer check that all of it may be read. */
void look_at(const void *bytes, size_t size);
/* Checks that the refusal came with an error message, and returns REFUSED. */
int refused(void);

/* libFuzzer's way in, which replay.c takes too. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
