/* examples/updates on MPI: `updates BATCH_SIZE BITS COUNT`. */
#include <mpi.h>

#include "mpi_exchange.h"
#include "updates_work.inc"

static _Noreturn void die(const char *what, const char *why)
{
    fprintf(stderr, "updates: %s: %s\n", what, why);
    exit(1);
}

static void apply_all(const char *items, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t update;
        memcpy(&update, items + at, sizeof update);
        apply(update);
    }
}

int main(int argc, char **argv)
{
    uint64_t bits, count;
    if (argc != 4 || !parse_arguments(argv + 2, &bits, &count))
        die("usage", "updates BATCH_SIZE BITS COUNT");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    make_table(bits);
    exchange_open(argv[1], apply_all);

    const double start = seconds();
    for (uint64_t i = 0; i < count; i++) {
        const uint64_t update = random_number((uint64_t)rank * count + i);
        exchange_send(owner_of(update), &update, sizeof update);
    }
    exchange_close();
    apply_waiting();
    const double elapsed = seconds() - start;

    uint64_t mine = checksum(), sum;
    MPI_Reduce(&mine, &sum, 1, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        print_result(sum, elapsed);
    MPI_Finalize();
    free(table);
    return 0;
}
