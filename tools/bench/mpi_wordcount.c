/* examples/wordcount on MPI: `wordcount BATCH_SIZE FILE...`. */
#include <mpi.h>

#include "mpi_exchange.h"
#include "wordcount_work.inc"

static int rank, ranks;
static struct table owned;

static _Noreturn void die(const char *what, const char *why)
{
    fprintf(stderr, "wordcount: %s: %s\n", what, why);
    exit(1);
}

static void send_word(const char *word, size_t size)
{
    if (size > EXCHANGE_LARGEST / 2)
        die("a word", "too long for a batch");
    exchange_send(owner_of(word, size, ranks), word, size);
}

/* A word ends with the first unit whose last byte is null. */
static void count_all(const char *words, size_t size)
{
    for (size_t start = 0, end = WORD_UNIT; end <= size; end += WORD_UNIT)
        if (words[end - 1] == 0) {
            count_word(&owned, words + start, end - start);
            start = end;
        }
}

static void gather_and_print(void)
{
    struct buffer *entries = &owned.entries, lines = {0};
    if (rank != 0) {
        MPI_Send(entries->data, (int)entries->size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        return;
    }
    for (int source = 1, size; source < ranks; source++) {
        MPI_Status status;
        MPI_Probe(source, 0, MPI_COMM_WORLD, &status);
        MPI_Get_count(&status, MPI_BYTE, &size);
        MPI_Recv(extend(entries, (size_t)size), size, MPI_BYTE, source, 0, MPI_COMM_WORLD, &status);
    }
    add_lines(&lines, entries->data, entries->size);
    if (lines.size > 0)
        print_sorted((struct line *)lines.data, lines.size / sizeof(struct line));
    free(lines.data);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        die("usage", "wordcount BATCH_SIZE FILE...");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    exchange_open(argv[1], count_all);

    const double start = seconds();
    for (int i = 2 + rank; i < argc; i += ranks)
        send_words_of(argv[i]);
    exchange_close();
    if (rank == 0)
        fprintf(stderr, "%.6f seconds\n", seconds() - start);

    gather_and_print();
    MPI_Finalize();
    free(owned.entries.data);
    free(owned.slots);
    return 0;
}
