/* Shares a launcher with MPI: starts one port before MPI_Init and one after, and prints
 * "rank R of N" if all three agree. With an argument, rank 1 then aborts a third, started by MPI.
 */
#include <stdio.h>
#include <unistd.h>

#include <mpi.h>
#include <parcelport.h>

static pp_status allgather(const void *mine, void *everyones, size_t size, void *user)
{
    (void)user;
    MPI_Allgather(mine, (int)size, MPI_BYTE, everyones, (int)size, MPI_BYTE, MPI_COMM_WORLD);
    return PP_OK;
}

/* With a size of 0, by the launcher. */
static pp_port *start(int rank, int size)
{
    pp_port *port;
    if (pp_open(NULL, &port) != PP_OK ||
        (size ? pp_start_with(port, rank, size, allgather, NULL) : pp_start(port)) != PP_OK) {
        fprintf(stderr, "beside_mpi: %s\n", pp_last_error());
        _exit(1);
    }
    return port;
}

int main(int argc, char **argv)
{
    int rank, size;
    pp_port *before = start(0, 0);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    pp_port *after = start(0, 0);
    if (pp_rank(before) == rank && pp_rank(after) == rank && pp_size(after) == size)
        printf("rank %d of %d\n", rank, size);
    if (pp_close(before) != PP_OK || pp_close(after) != PP_OK)
        return 1;

    pp_port *lent = argc > 1 ? start(rank, size) : NULL;
    if (lent && rank == 1)
        pp_abort(lent, 7);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
