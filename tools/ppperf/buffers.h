/* A run's buffers, and the bytes that --verify expects in them.
 *
 * Without --verify, `outgoing` holds one message, and `incoming` holds one message for each rank
 * that sends. With --verify, `outgoing` holds the same pseudo-random bytes on every rank, and each
 * message starts at a different page of them. So messages differ, yet no byte is written while a
 * transfer may be reading it. `incoming` then has room for several messages, so that each message
 * can be checked before another overwrites it. */
#pragma once

#include "run.h"

enum { VERIFY_SLOTS = 4, VERIFY_PAGES = 61 };

/* Fails the run if there is no memory. pp_close frees the buffers that came from pp_alloc. */
void buffers_allocate(struct run *run);
void buffers_free(struct run *run);

static inline size_t slot_count(const struct run *run)
{
    return run->options->verifies ? VERIFY_SLOTS : 1;
}

static inline size_t outgoing_size(const struct run *run)
{
    const size_t shares = run->options->test->scatters ? (size_t)pp_size(run->port) : 1;
    return shares * run->layouts[SEND].extent + (run->options->verifies ? VERIFY_PAGES * PAGE : 0);
}

/* Where in `outgoing` the message with this number starts. */
static inline size_t source_offset(const struct run *run, uint64_t number)
{
    return run->options->verifies ? number % VERIFY_PAGES * PAGE : 0;
}

/* Fails the run unless `found` is what that message has at `offset`. */
void verify_bytes(struct run *run, uint64_t number, size_t offset, const void *found, size_t size);
/* `what` names the word, as in "the word that was fetched". */
void verify_word(struct run *run, const char *what, uint64_t found, uint64_t expected);
