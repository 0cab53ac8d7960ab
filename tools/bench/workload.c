/* Reads cases, times them, and checks that their payloads arrived. */
#include "workload.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "basics.h"
#include "pair.h"

enum { MOST_RUNS = 1000 };

struct work work;
static char *payload, *first_incoming; /* The buffers that a case begins with. */

struct request {
    char workload[32]; /* Empty at the end of the input. */
    long size, window, send_offset, receive_offset, runs, microseconds;
};

static long next_number(long otherwise, long most)
{
    const char *text = strtok(NULL, " \t\r\n");
    if (!text)
        return otherwise;
    char *end;
    long number = strtol(text, &end, 10);
    if (*end || number < 0 || number > most)
        die(text, "not a whole number, or out of range");
    return number;
}

static struct request read_request(void)
{
    struct request request = {0};
    char line[256];
    const char *name = NULL;
    while (!name && fgets(line, sizeof line, stdin))
        name = strtok(line, " \t\r\n");
    if (!name)
        return request;
    snprintf(request.workload, sizeof request.workload, "%s", name);
    request.size = next_number(8, LARGEST_SIZE);
    request.window = next_number(0, 1 << 30);
    request.send_offset = next_number(0, PAGE - 1);
    request.receive_offset = next_number(0, PAGE - 1);
    request.runs = next_number(5, MOST_RUNS);
    request.microseconds = next_number(3000, 100000000);
    return request;
}

static const struct workload *find_workload(const struct workload *workloads, const char *name)
{
    for (; workloads->name; workloads++)
        if (strcmp(workloads->name, name) == 0)
            return workloads;
    die(name, "no such workload");
}

static char *buffer_in(char **memory)
{
    if (!*memory)
        *memory = aligned_alloc(PAGE, LARGEST_SIZE + PAGE);
    if (!*memory)
        die("aligned_alloc", strerror(errno));
    return *memory;
}

char *incoming_memory(void)
{
    static char *memory;
    return buffer_in(&memory);
}

void take_any_payload(const void *data, size_t size)
{
    if (size > 0)
        memcpy(work.incoming, data, size);
    use_payload();
}

void begin_iteration(void)
{
    if (work.stamps)
        *work.stamps++ = seconds_now();
    if (!work.is_cold)
        return;
    const size_t step = (work.size + PAGE - 1) / PAGE * PAGE;
    size_t offset = (size_t)(work.outgoing - payload) + step;
    offset = offset + step <= LARGEST_SIZE ? offset : 0;
    work.outgoing = payload + offset;
    work.incoming = first_incoming + offset;
}

struct share {
    void (*run)(long count);
    long count;
};

static void *run_share(void *argument)
{
    const struct share *share = argument;
    share->run(share->count);
    return NULL;
}

void on_two_threads(void (*run)(long count), long count)
{
    pthread_t other;
    if (pthread_create(&other, NULL, run_share, &(struct share){run, count / 2}) != 0)
        die("pthread_create", "it failed");
    run(count - count / 2);
    pthread_join(other, NULL);
}

/* An odd step visits each of a power of two of pages once, and never two neighbours in a row. */
static void scatter_pages(void)
{
    enum { SLOTS = 4 * SCATTERED_PAGES, STEP = 1237 };
    if (work.size * SLOTS > LARGEST_SIZE)
        die("a page", "it is too large");
    for (size_t i = 0; i < SCATTERED_PAGES; i++) {
        work.page_offsets[i] = i * STEP % SLOTS * work.size;
        memset(payload + work.page_offsets[i], 1, work.size);
        memset(first_incoming + work.page_offsets[i], 0, work.size);
    }
}

static void prepare(const struct request *request, const struct workload *workload)
{
    static char *outgoing_memory;
    static bool is_all_touched;
    if (workload->is_cold && !is_all_touched) {
        memset(buffer_in(&outgoing_memory), 1, LARGEST_SIZE + PAGE);
        memset(incoming_memory(), 0, LARGEST_SIZE + PAGE);
        is_all_touched = true;
    }
    work.size = (size_t)request->size;
    work.window = request->window;
    work.reads = workload->reads;
    work.is_cold = workload->is_cold;
    payload = memset(buffer_in(&outgoing_memory) + request->send_offset, 1, work.size);
    first_incoming = memset(incoming_memory() + request->receive_offset,
                            workload->echoes && work.leads, work.size);
    work.incoming = first_incoming;
    work.outgoing = workload->echoes ? work.incoming : payload;
    if (workload->is_scattered)
        scatter_pages();
    /* The first iteration then wraps around to the first buffers. */
    if (workload->is_cold)
        work.outgoing = payload + LARGEST_SIZE;
}

static bool has_arrived(const struct workload *workload)
{
    for (size_t i = 0; workload->is_scattered && i < SCATTERED_PAGES; i++)
        if (memcmp(first_incoming + work.page_offsets[i], payload, work.size) != 0)
            return false;
    return memcmp(first_incoming, payload, work.size) == 0;
}

/* The least of a few, because an interruption only ever adds. */
static double probe_placement(void)
{
    enum { TRIES = 3, TRIPS = 64 };
    double least = 1;
    for (int i = 0; i < TRIES; i++) {
        const double start = seconds_now();
        pair_bounce_line(TRIPS);
        const double each = (seconds_now() - start) / TRIPS / 2;
        least = each < least ? each : least;
    }
    return least;
}

static double time_one_iteration(const struct workload *workload, long count,
                                 void (*make_progress)(void))
{
    const double start = seconds_now();
    workload->run(count);
    const double seconds = seconds_now() - start;
    pair_meet(0, make_progress);
    return seconds / (double)count;
}

/* Runs grow until they are a quarter as long as wanted. The count follows the fastest iterations so
 * far, so that neither making a connection nor an interruption leaves it too low. */
static long warm_up(const struct workload *workload, double wanted, void (*make_progress)(void))
{
    double least = time_one_iteration(workload, 1, make_progress);
    long count = 1;
    /* Where one message takes that long, it is the message that does. */
    bool is_warm = work.size >= 4 << 20 && least >= wanted;
    while (!pair_meet(is_warm, NULL)) {
        count *= 4;
        const double each = time_one_iteration(workload, count, make_progress);
        least = each < least ? each : least;
        is_warm = least * (double)count >= wanted / 4;
    }
    return pair_meet((long)(wanted / least) + 2, NULL);
}

/* Returns the 99th percentile of the iterations' times, each of which includes reading the clock.
 * It is 0 for a workload that does not loop with `iterates`. */
static double time_each_iteration(const struct workload *workload, long count,
                                  void (*make_progress)(void))
{
    double *times = calloc((size_t)count + 1, sizeof *times);
    if (!times)
        die("calloc", strerror(errno));
    work.stamps = work.leads ? times : NULL;
    time_one_iteration(workload, count, make_progress);
    work.stamps = NULL;
    for (long i = 0; i < count; i++)
        times[i] = times[i + 1] - times[i];
    sort_times(times, (size_t)count);
    const double percentile = times[count * 99 / 100];
    free(times);
    return percentile;
}

static void measure(const struct request *request, const struct workload *workload,
                    void (*make_progress)(void))
{
    static double probes[MOST_RUNS + 1], times[MOST_RUNS];
    const long count = warm_up(workload, (double)request->microseconds / 1e6, make_progress);
    probes[0] = probe_placement();
    for (long i = 0; i < request->runs; i++) {
        times[i] = time_one_iteration(workload, count, make_progress);
        probes[i + 1] = probe_placement();
    }
    const bool is_latency = workload->pace != ONE_AT_A_TIME;
    const double slow = is_latency ? time_each_iteration(workload, count, make_progress) : 0;
    if (!work.leads && workload->delivers && !has_arrived(workload))
        die(workload->name, "the payload is not in the receiver's buffer");
    pair_meet(0, NULL);
    if (!work.leads)
        return;
    const double share = workload->pace == PING_PONG ? 0.5 : 1;
    for (long i = 0; i < request->runs; i++)
        printf("%.3g %.4g ", probes[i], share * times[i]);
    printf("%.3g", probes[request->runs]);
    if (slow > 0)
        printf(" %.4g", share * slow);
    putchar('\n');
}

void serve(const char *version, const struct workload *workloads, void (*make_progress)(void))
{
    work.leads = pair_leads();
    if (work.leads)
        puts(version);
    for (;;) {
        fflush(stdout);
        struct request request = work.leads ? read_request() : (struct request){0};
        const struct request *theirs = pair_swap(&request, sizeof request);
        if (!work.leads)
            request = *theirs;
        if (!request.workload[0])
            return;

        const struct workload *workload = find_workload(workloads, request.workload);
        prepare(&request, workload);
        pair_meet(0, NULL);
        measure(&request, workload, make_progress);
    }
}
