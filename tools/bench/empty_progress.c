/* The cost of a pp_progress that finds nothing, on rank 0 of a job whose ranks have all talked to
 * each other. Meanwhile the others sleep in pp_close. */
#include <parcelport.h>

#include "workload.h"

static pp_port *port;

static void check(pp_status status)
{
    if (status != PP_OK)
        die(pp_strerror(status), pp_last_error());
}

static void ignore(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)lane, (void)parcel, (void)user;
}

static void find_nothing(long count)
{
    while (count-- > 0)
        if (pp_progress(port) != 0)
            die("pp_progress", "it found something");
}

int main(int argc, char **argv)
{
    static const struct workload workloads[] = {{"progress", find_nothing, 1}, {0}};
    choose_work(argc, argv, workloads);
    pp_action greet;
    check(pp_open(NULL, &port));
    check(pp_register(port, "greet", ignore, NULL, &greet));
    check(pp_start(port));
    for (int rank = 0; rank < pp_size(port); rank++)
        check(pp_send(port, rank, greet, NULL, 0));
    check(pp_quiesce(port));

    work.leads = pp_rank(port) == 0;
    if (work.leads) {
        /* Leaves the processors to the others, until they sleep. */
        pp_wait(port, 200);
        measure();
    }
    check(pp_close(port));
    return 0;
}
