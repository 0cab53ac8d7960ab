/* Updates random words of a table that spans the job, as the GUPS benchmark does:
 * `pprun -n 4 updates BITS COUNT`.
 *
 * Each rank holds 2^BITS words, and makes COUNT updates. An update is a random number, which names
 * a word and is then combined with it by exclusive or. Rank 0 prints a checksum of the table, and
 * on stderr the seconds that the updates took. */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <parcelport.h>

/* ---- The table ---- */

static int rank, ranks;
static uint64_t *table, table_size;

static _Noreturn void die(const char *what, const char *why);

static double seconds(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool parse(const char *text, uint64_t most, uint64_t *number)
{
    char *end;
    *number = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end && *number <= most;
}

static bool parse_arguments(char **arguments, uint64_t *bits, uint64_t *count)
{
    return parse(arguments[0], 32, bits) && parse(arguments[1], UINT64_C(1) << 40, count);
}

/* Each word starts as its index in the whole table. */
static void make_table(uint64_t bits)
{
    table_size = UINT64_C(1) << bits;
    table = malloc(table_size * sizeof *table);
    if (!table)
        die("cannot make the table", "no memory");
    for (uint64_t i = 0; i < table_size; i++)
        table[i] = (uint64_t)rank * table_size + i;
}

/* The SplitMix64 generator, which can start anywhere in its sequence. */
static uint64_t random_number(uint64_t index)
{
    uint64_t value = (index + 1) * 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

/* The high half of an update picks the rank, and the low half the word. */
static int owner_of(uint64_t update)
{
    return (int)((update >> 32) * (uint64_t)ranks >> 32);
}

/* Each update waits behind this many others while its word is prefetched, so that their cache
 * misses overlap. GUPS allows 1,024. An update of 0 changes nothing. */
enum { LOOK_AHEAD = 32 };

static void apply(uint64_t update)
{
    static uint64_t waiting[LOOK_AHEAD], count;
    const uint64_t oldest = waiting[count % LOOK_AHEAD];
    waiting[count++ % LOOK_AHEAD] = update;
    __builtin_prefetch(&table[update & (table_size - 1)]);
    table[oldest & (table_size - 1)] ^= oldest;
}

static void apply_waiting(void)
{
    for (int i = 0; i < LOOK_AHEAD; i++)
        apply(0);
}

/* Each word has a weight of its own, so that an update in the wrong place shows. */
static uint64_t checksum(void)
{
    uint64_t sum = 0;
    for (uint64_t i = 0; i < table_size; i++)
        sum += table[i] * (2 * ((uint64_t)rank * table_size + i) + 1);
    return sum;
}

static void print_result(uint64_t sum, double elapsed)
{
    fprintf(stderr, "%.6f seconds\n", elapsed);
    if (printf("%016" PRIx64 "\n", sum) < 0 || fflush(stdout) != 0)
        die("cannot write", "the checksum");
}

/* ---- The job ---- */

static pp_port *port;

/* The other ranks would wait for this one, so end them too. */
static _Noreturn void die(const char *what, const char *why)
{
    fprintf(stderr, "updates: %s: %s\n", what, why);
    if (port)
        pp_abort(port, 1);
    exit(1);
}

static void check(pp_status status)
{
    if (status != PP_OK)
        die(pp_strerror(status), pp_last_error());
}

static void on_updates(pp_port *lane, const pp_parcel *first, size_t count, size_t stride,
                       void *user)
{
    (void)lane, (void)user;
    const char *bodies = first->data;
    for (size_t i = 0; i < count; i++) {
        uint64_t update;
        memcpy(&update, bodies + i * stride, sizeof update);
        apply(update);
    }
}

static void on_update(pp_port *lane, const pp_parcel *parcel, void *user)
{
    on_updates(lane, parcel, 1, 0, user);
}

int main(int argc, char **argv)
{
    uint64_t bits, count;
    if (argc != 3 || !parse_arguments(argv + 1, &bits, &count)) {
        fputs("usage: pprun -n RANKS updates BITS COUNT, with BITS from 0 to 32\n", stderr);
        return 2;
    }
    pp_action updating;
    check(pp_open(NULL, &port));
    check(pp_register(port, "update", on_update, NULL, &updating));
    check(pp_set_run_handler(port, updating, on_updates));
    check(pp_start(port));
    rank = pp_rank(port);
    ranks = pp_size(port);
    make_table(bits);
    /* No update may reach a rank that has no table yet. */
    check(pp_barrier(port));

    const double start = seconds();
    for (uint64_t i = 0; i < count; i++) {
        const uint64_t update = random_number((uint64_t)rank * count + i);
        /* A rank sends its own updates too, which costs less than an unpredictable branch. */
        check(pp_send(port, owner_of(update), updating, &update, sizeof update));
    }
    check(pp_quiesce(port));
    apply_waiting();
    const double elapsed = seconds() - start;

    uint64_t sum = checksum();
    check(pp_allreduce(port, &sum, 1, PP_UINT64, PP_SUM));
    if (rank == 0)
        print_result(sum, elapsed);

    pp_status closed = pp_close(port);
    port = NULL;
    check(closed);
    free(table);
    return 0;
}
