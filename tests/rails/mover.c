/* Moves data from rank 0 to the last rank, by the steps that its arguments name, and checks it.
 *
 *   parcel=SIZE, put=SIZE, get=SIZE, signal=SIZE   one transfer, awaited at both ends
 *   allreduce=SIZE                                 a sum of floats, on a group of all ranks
 *   lane=N                                         later parcels go on that lane
 *   links=N                                        repeats the last parcel until so many are up
 *   pause                                          says "paused", and waits for a line of input
 *   show=COUNTER                                   prints it; `provider:RANK` is one too
 *   try                                            rank 0 sends until it fails, then once more
 *
 * Sizes are in KiB. */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <parcelport.h>

#include "../program.h"

static struct {
    pp_port *port, *lane;
    pp_action action;
    bool is_first, is_last;
    int last;
    uint32_t *words;
    size_t size;
    int awaited;
} run;

static uint32_t word_at(size_t index)
{
    return (uint32_t)index * 2654435761U + 1;
}

static void verify(const uint32_t *words, size_t size)
{
    /* From the end, which is the last to come. */
    for (size_t i = size / sizeof *words; i-- > 0;)
        if (words[i] != word_at(i)) {
            fprintf(stderr, "mover: word %zu is wrong\n", i);
            exit(1);
        }
}

static void prepare(size_t size, bool is_source)
{
    free(run.words);
    run.size = size;
    run.words = calloc(1, size);
    if (!run.words)
        check(PP_ERR_MEMORY);
    for (size_t i = 0; is_source && i < size / sizeof *run.words; i++)
        run.words[i] = word_at(i);
}

static void on_parcel(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port, (void)user;
    check(parcel->status);
    for (size_t i = 0; i < parcel->chunk_count; i++)
        verify(parcel->chunks[i].data, parcel->chunks[i].size);
    run.awaited--;
}

static void on_signal(pp_port *port, int source, uint64_t value, void *user)
{
    (void)port, (void)source, (void)value, (void)user;
    verify(run.words, run.size);
    run.awaited--;
}

static void on_done(pp_port *port, pp_status status, void *user)
{
    (void)port, (void)user;
    check(status);
    run.awaited--;
}

static void await(pp_port *lane, int count)
{
    for (run.awaited += count; run.awaited > 0;)
        check(pp_wait(lane, -1));
}

static void move_parcel(size_t size)
{
    prepare(size, run.is_first);
    if (run.is_first)
        check(pp_post(run.lane, run.last, run.action, NULL, 0, &(pp_chunk){run.words, size}, 1,
                      (pp_done){on_done, NULL}));
    await(run.lane, run.is_first + run.is_last);
    check(pp_flush(run.lane));
    check(pp_barrier(run.port));
}

/* The bytes go the same way for a get, so there the last rank is the one that asks. */
static void move_one_sided(const char *verb, size_t size)
{
    const bool is_get = strcmp(verb, "get") == 0, signals = strcmp(verb, "signal") == 0;
    const int owner = is_get ? 0 : run.last;
    const bool owns = pp_rank(run.port) == owner, asks = is_get ? run.is_last : run.is_first;
    const pp_done done = {on_done, NULL};
    pp_remote remote;
    prepare(size, run.is_first);
    if (owns)
        check(pp_expose(run.port, run.words, size, PP_READ | PP_WRITE, on_signal, NULL, &remote));
    check(pp_broadcast(run.port, owner, &remote, sizeof remote));
    if (asks)
        check(is_get    ? pp_get(run.port, &remote, 0, run.words, size, done)
              : signals ? pp_put_signal(run.port, &remote, 0, run.words, size, 1, done)
                        : pp_put(run.port, &remote, 0, run.words, size, done));
    await(run.port, asks + (owns && signals));
    check(pp_barrier(run.port));
    if (run.is_last)
        verify(run.words, size);
    if (owns)
        check(pp_withdraw(run.port, &remote));
    check(pp_barrier(run.port));
}

static void allreduce(size_t size)
{
    const int ranks = pp_size(run.port);
    pp_group *group;
    prepare(size, false);
    float *values = (float *)run.words;
    for (size_t i = 0; i < size / sizeof *values; i++)
        values[i] = (float)(i % 1000 + (size_t)pp_rank(run.port));
    check(pp_group_open(run.port, NULL, ranks, 0, &group));
    check(pp_post_allreduce(group, values, values, size / sizeof *values, PP_FLOAT, PP_SUM,
                            (pp_done){on_done, NULL}));
    await(run.port, 1);
    pp_group_close(group);
    for (size_t i = 0; i < size / sizeof *values; i++)
        if (values[i] != (float)ranks * ((float)(i % 1000) + (float)(ranks - 1) / 2)) {
            fprintf(stderr, "mover: sum %zu is wrong\n", i);
            exit(1);
        }
}

static void show(const char *name)
{
    uint64_t value;
    if (strncmp(name, "provider:", strlen("provider:")) == 0) {
        int rank = (int)strtol(strchr(name, ':') + 1, NULL, 10);
        printf("%s %s\n", name, pp_provider_name(run.port, rank));
        return;
    }
    check(pp_counter(run.port, name, &value));
    printf("%s %" PRIu64 "\n", name, value);
}

/* A transfer starts the links that it could use, but may end before one of them can be started. */
static void await_links(uint64_t count)
{
    for (;; move_parcel(run.size)) {
        uint64_t links;
        check(pp_counter(run.port, "links", &links));
        check(pp_allreduce(run.port, &links, 1, PP_UINT64, PP_MIN));
        if (links >= count)
            return;
    }
}

static void try_to_send(void)
{
    while (pp_send(run.lane, run.last, run.action, NULL, 0) == PP_OK)
        pp_wait(run.lane, 10);
    printf("failed %s\n", pp_last_error());
    if (pp_post(run.lane, run.last, run.action, NULL, 0, NULL, 0, (pp_done){0}) != PP_OK)
        printf("again %s\n", pp_last_error());
}

static void take_step(char *step)
{
    const char *name = strsep(&step, "="), *value = step ? step : "";
    const size_t number = strtoul(value, NULL, 10);
    if (strcmp(name, "parcel") == 0) {
        move_parcel(number << 10);
    } else if (strcmp(name, "allreduce") == 0) {
        allreduce(number << 10);
    } else if (strcmp(name, "lane") == 0) {
        run.lane = pp_lane(run.port, (int)number);
    } else if (strcmp(name, "links") == 0) {
        await_links(number);
    } else if (strcmp(name, "pause") == 0) {
        check(pp_flush(run.port));
        puts("paused");
        getchar();
    } else if (strcmp(name, "show") == 0) {
        show(value);
    } else if (strcmp(name, "try") == 0) {
        try_to_send();
    } else {
        move_one_sided(name, number << 10);
    }
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    check(pp_open(NULL, &run.port));
    check(pp_register(run.port, "parcel", on_parcel, NULL, &run.action));
    check(pp_start(run.port));
    run.lane = run.port;
    run.last = pp_size(run.port) - 1;
    run.is_first = pp_rank(run.port) == 0;
    run.is_last = pp_rank(run.port) == run.last;
    for (int i = 1; i < argc; i++)
        take_step(argv[i]);
    check(pp_close(run.port));
    free(run.words);
    return 0;
}
