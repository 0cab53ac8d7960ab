/* parcelport inside an MPI program: start-up uses MPI's allgather, and then both libraries run.
 * Each rank sends its number to the next as a parcel, and MPI adds up what arrived.
 *
 *     mpirun -n 4 with_mpi
 */
#include <stdio.h>
#include <string.h>

#include <mpi.h>
#include <parcelport.h>

static pp_status allgather(const void *mine, void *everyones, size_t size, void *user)
{
    MPI_Comm communicator = *(MPI_Comm *)user;
    int result =
        MPI_Allgather(mine, (int)size, MPI_BYTE, everyones, (int)size, MPI_BYTE, communicator);
    return result == MPI_SUCCESS ? PP_OK : PP_ERR_BOOTSTRAP;
}

static void on_number(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port;
    memcpy(user, parcel->data, sizeof(int));
}

static void check(pp_status status)
{
    if (status != PP_OK) {
        fprintf(stderr, "with_mpi: %s\n", pp_last_error());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

int main(int argc, char **argv)
{
    /* MPI_THREAD_FUNNELED is enough, because the threads of parcelport never call MPI. */
    int rank, size, provided;
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);

    pp_port *port;
    pp_action number;
    int received = 0, sum;
    check(pp_open(NULL, &port));
    check(pp_register(port, "number", on_number, &received, &number));
    check(pp_start_with(port, rank, size, allgather, &world));
    check(pp_send(port, (rank + 1) % size, number, &rank, sizeof rank));
    /* Handlers run only while their ranks are in parcelport, so quiesce before blocking in MPI. */
    check(pp_quiesce(port));

    MPI_Reduce(&received, &sum, 1, MPI_INT, MPI_SUM, 0, world);
    if (rank == 0)
        printf("%d ranks passed on numbers that add up to %d\n", size, sum);
    check(pp_close(port));
    MPI_Finalize();
    return 0;
}
