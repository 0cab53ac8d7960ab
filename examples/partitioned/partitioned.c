/* Partitioned communication: threads fill the parts of one buffer, and each part leaves as soon as
 * it is ready. The receiver uses each part as it lands, in whatever order.
 *
 *     pprun -n 4 partitioned [PARTS [NUMBERS_A_PART]]
 *
 * Each rank counts the divisors of its own range of numbers, and sends the counts to the next rank.
 * That rank prints one line for each part: the part's range, the sum of its counts, and the first
 * number with the most divisors.
 */
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include <parcelport.h>

enum { THREADS = 4, MOST = 1 << 20 };

struct channel {
    pp_port *port;
    size_t parts, part_length;
    uint32_t *outgoing, *incoming;
    pp_remote next; /* The next rank's `incoming`. */
    atomic_size_t parts_taken, parts_sent, parts_landed;
};

static void check(pp_status status)
{
    if (status != PP_OK) {
        fprintf(stderr, "partitioned: %s\n", pp_last_error());
        exit(1);
    }
}

static uint64_t first_number(const struct channel *channel, int rank, size_t part)
{
    return 1 + ((uint64_t)rank * channel->parts + part) * channel->part_length;
}

static uint32_t count_divisors(uint64_t number)
{
    uint32_t count = 0;
    for (uint64_t divisor = 1; divisor * divisor <= number; divisor++)
        if (number % divisor == 0)
            count += divisor * divisor == number ? 1 : 2;
    return count;
}

/* The signal's value is the number of the part, all of which is in place by now. */
static void on_part(pp_port *port, int source, uint64_t part, void *user)
{
    (void)port;
    struct channel *channel = user;
    const uint32_t *counts = channel->incoming + part * channel->part_length;
    uint64_t first = first_number(channel, source, part), sum = 0;
    size_t best = 0;
    for (size_t i = 0; i < channel->part_length; i++) {
        sum += counts[i];
        best = counts[i] > counts[best] ? i : best;
    }
    printf("%" PRIu64 " to %" PRIu64 ": %" PRIu64 " divisors, most in %" PRIu64 "\n", first,
           first + channel->part_length - 1, sum, first + best);
    channel->parts_landed++;
}

static void on_sent(pp_port *port, pp_status status, void *user)
{
    (void)port;
    check(status);
    ((struct channel *)user)->parts_sent++;
}

static void *fill_parts(void *argument)
{
    struct channel *channel = argument;
    pp_port *port = channel->port;
    const size_t size = channel->part_length * sizeof(uint32_t);
    for (size_t part; (part = channel->parts_taken++) < channel->parts;) {
        uint32_t *counts = channel->outgoing + part * channel->part_length;
        for (size_t i = 0; i < channel->part_length; i++)
            counts[i] = count_divisors(first_number(channel, pp_rank(port), part) + i);

        pp_status status;
        while ((status = pp_put_signal(port, &channel->next, part * size, counts, size, part,
                                       (pp_done){on_sent, channel})) == PP_AGAIN)
            pp_progress(port);
        check(status);
    }
    return NULL;
}

/* Each rank exposes its incoming buffer once, and gets the next rank's pp_remote. */
static void connect_ring(struct channel *channel)
{
    pp_port *port = channel->port;
    const size_t size = channel->parts * channel->part_length * sizeof(uint32_t);
    check(pp_alloc(port, size, (void **)&channel->outgoing));
    check(pp_alloc(port, size, (void **)&channel->incoming));

    pp_remote mine, *everyones;
    check(pp_alloc(port, (size_t)pp_size(port) * sizeof mine, (void **)&everyones));
    check(pp_expose(port, channel->incoming, size, PP_WRITE, on_part, channel, &mine));
    check(pp_allgather(port, &mine, everyones, sizeof mine));
    channel->next = everyones[(pp_rank(port) + 1) % pp_size(port)];
    pp_free(port, everyones);
}

static size_t read_count(int argc, char **argv, int index, size_t fallback)
{
    if (index >= argc)
        return fallback;
    char *end;
    unsigned long count = strtoul(argv[index], &end, 10);
    if (argc > 3 || *end || count < 1 || count > MOST) {
        fprintf(stderr, "usage: partitioned [PARTS [NUMBERS_A_PART]], each from 1 to %d\n", MOST);
        exit(2);
    }
    return count;
}

int main(int argc, char **argv)
{
    struct channel channel = {.parts = read_count(argc, argv, 1, 16),
                              .part_length = read_count(argc, argv, 2, 4096)};
    setvbuf(stdout, NULL, _IOLBF, 0);
    check(pp_open("threads=multi", &channel.port));
    check(pp_start(channel.port));
    connect_ring(&channel);

    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, fill_parts, &channel) != 0) {
            fputs("partitioned: cannot start a thread\n", stderr);
            return 1;
        }
    while (channel.parts_sent < channel.parts || channel.parts_landed < channel.parts)
        check(pp_wait(channel.port, -1));
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    check(pp_close(channel.port)); /* Frees the buffers and the region too. */
    return 0;
}
