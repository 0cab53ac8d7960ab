/* What the contenders' programs share: one clock, one pair of buffers, and one way to be asked.
 *
 * A program is two processes. It prints its library's version, and then takes cases from its
 * standard input, one a line, sleeping in between:
 *
 *     WORKLOAD SIZE [WINDOW [SEND_OFFSET RECEIVE_OFFSET [RUNS [MICROSECONDS]]]]
 *
 * The offsets are those of the buffers in their pages. It warms up, and then makes that many runs
 * of about that length. It prints one line of times in seconds: a cache line's between the two
 * processors, one message's in the first run, a cache line's again, and so on. For a latency, one
 * more run follows in which each iteration is timed, and its 99th percentile ends the line. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { PAGE = 4096, CACHE_LINE = 64, LARGEST_SIZE = 64 << 20 };
/* The most sends or receives that a stream has begun and not finished. */
enum { MOST_OUTSTANDING = 64 };

enum { SCATTERED_PAGES = 512 };

enum pace {
    PING_PONG,     /* An iteration is a round trip, and half of it is reported. */
    ROUND_TRIP,    /* An iteration is one operation, which the leader waits for. */
    ONE_AT_A_TIME, /* An iteration is one operation, or one message of a stream. */
};

struct workload {
    const char *name;
    void (*run)(long count);
    enum pace pace;
    bool delivers;     /* Afterwards the follower's `incoming` must hold what the leader sent. */
    bool reads;        /* See use_payload. */
    bool echoes;       /* Each sends what it last received, so no cache has the bytes already. */
    bool is_cold;      /* Each iteration has other buffers, which have left the caches. */
    bool is_scattered; /* A message is SCATTERED_PAGES pages of the given size: see `page_offsets`.
                        */
};

struct work {
    size_t size;
    long window; /* A stream waits for an answer after this many messages. 0 means at its end. */
    char *outgoing, *incoming;
    bool leads; /* This process sends first, and prints. */
    bool reads, is_cold;
    size_t page_offsets[SCATTERED_PAGES]; /* In either buffer. */
    double *stamps;                       /* Where the next iteration notes its start, or NULL. */
};

extern struct work work;

/* From malloc. With offsets of 0, `work.incoming` is this. */
char *incoming_memory(void);

/* Runs cases until the input ends. `workloads` ends with a NULL name. `make_progress` may be NULL;
 * it is called while a process that has finished waits for the other. */
void serve(const char *version, const struct workload *workloads, void (*make_progress)(void));

void begin_iteration(void);

/* The loop condition of a latency. */
static inline bool iterates(long *count)
{
    if (work.stamps || work.is_cold)
        begin_iteration();
    return (*count)-- > 0;
}

/* The size of message `index` of a stream of mixed sizes, the largest of which is `work.size`. Most
 * are small, and no two neighbours are alike. */
static inline size_t mixed_size(long index)
{
    static const uint8_t halvings[] = {11, 9, 10, 7, 11, 8, 5, 10, 9, 11, 3, 10, 8, 11, 6, 0};
    return work.size >> halvings[(size_t)index % sizeof halvings];
}

/* Runs half of the iterations on each of two threads. */
void on_two_threads(void (*run)(long count), long count);

/* How many of the `left` messages go before the next answer. */
static inline long next_window(long left)
{
    return work.window > 0 && work.window < left ? work.window : left;
}

/* A receiver calls it for each payload of a stream. */
static inline void use_payload(void)
{
    if (!work.reads)
        return;
    const volatile char *bytes = work.incoming;
    for (size_t at = 0, size = work.size; at < size; at += CACHE_LINE)
        (void)bytes[at];
}

void take_any_payload(const void *data, size_t size);

/* For a handler: copies to `incoming`, and uses it. A program that sends words knows their size,
 * and a call to memcpy would take longer than all that the fastest contenders do for one. Less than
 * a word is copied as a whole one, or the sweep would take this choice for a cliff. It lies in a
 * library's receive buffer, which is longer. */
static inline void take_payload(const void *data, size_t size)
{
    if (work.size <= sizeof(uint64_t))
        memcpy(work.incoming, data, sizeof(uint64_t));
    else
        take_any_payload(data, size);
}

/* Watches the last byte of a put. Where the peer writes it directly, progress would only delay
 * seeing the byte, so the caller says how often to look between progress calls. */
static inline void await_stamp(const volatile char *last, char stamp, int looks,
                               void (*make_progress)(void))
{
    for (;; make_progress())
        for (int i = 0; i < looks; i++)
            if (*last == stamp)
                return;
}
