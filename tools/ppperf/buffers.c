/* Allocates, fills and compares buffers. */
#include "buffers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The kernel may overcommit memory, and then kill a process when the pages are touched. */
static bool fits_memory(double bytes)
{
    return bytes <= (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
}

static size_t ranks_on_this_host(const pp_port *port)
{
    size_t count = 0;
    for (int rank = 0; rank < pp_size(port); rank++)
        count += rank == pp_rank(port) || strcmp(pp_provider_name(port, rank), "shm") == 0;
    return count;
}

/* The buffer is written to, because untouched pages all share one page of zeros. */
static char *new_buffer(struct run *run, enum side side, size_t size)
{
    const size_t offset = run->options->offset[side],
                 rounded = (offset + size) / PAGE * PAGE + PAGE;
    void *pages = NULL;
    if (run->options->memory[side] == MEMORY_ALLOC)
        run_check(run, pp_alloc(run->port, rounded, &pages));
    else if (!(pages = aligned_alloc(PAGE, rounded)))
        run_fail(run, "there is no memory for a buffer of %zu bytes; lower -s", size);
    return pages ? memset((char *)pages + offset, 0, size) : NULL;
}

/* Xorshift. No byte is zero, so a buffer that received nothing never passes the check. */
static void fill_randomly(char *bytes, size_t size)
{
    uint64_t state = UINT64_C(0x9e3779b97f4a7c15);
    for (size_t at = 0; at < size; at++) {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        bytes[at] = (char)(1 + state % 255);
    }
}

void buffers_allocate(struct run *run)
{
    const size_t ranks = (size_t)pp_size(run->port);
    const size_t slots =
        slot_count(run) * (run->options->test->gathers || run->options->test->scatters ? ranks : 1);
    const size_t extent = run->layouts[RECEIVE].extent;
    const size_t runs = run->team->count * ranks_on_this_host(run->port);
    const double bytes =
        ((double)outgoing_size(run) + (double)slots * (double)extent) * (double)runs;
    if (!fits_memory(bytes)) {
        run_fail(run, "buffers of %.0f MiB are more than this host's memory; lower -s",
                 bytes / (1 << 20));
        return;
    }
    run->outgoing = new_buffer(run, SEND, outgoing_size(run));
    run->incoming = new_buffer(run, RECEIVE, slots * extent);
    if (run->outgoing && run->options->verifies)
        fill_randomly(run->outgoing, outgoing_size(run));
    run->sources = calloc(ranks, sizeof *run->sources);
    if (!run->sources)
        run_fail(run, "out of memory");
}

void buffers_free(struct run *run)
{
    char *const buffers[SIDES] = {[SEND] = run->outgoing, [RECEIVE] = run->incoming};
    for (enum side side = SEND; side < SIDES; side++)
        if (buffers[side] && run->options->memory[side] == MEMORY_HOST)
            free(buffers[side] - run->options->offset[side]);
    free(run->sources);
    free(run->shares);
}

void verify_bytes(struct run *run, uint64_t number, size_t offset, const void *found, size_t size)
{
    const uint8_t *bytes = found;
    const uint8_t *expected = (uint8_t *)run->outgoing + source_offset(run, number) + offset;
    if (size == 0 || memcmp(bytes, expected, size) == 0)
        return;
    size_t at = 0;
    while (at + 1 < size && bytes[at] == expected[at])
        at++;
    run_fail(run, "--verify: byte %zu of message %" PRIu64 " is 0x%02x, not 0x%02x", offset + at,
             number, bytes[at], expected[at]);
}

void verify_word(struct run *run, const char *what, uint64_t found, uint64_t expected)
{
    if (found != expected)
        run_fail(run, "--verify: %s is %" PRIu64 ", not %" PRIu64, what, found, expected);
}
