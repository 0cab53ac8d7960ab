/* A whole job, through the public API alone. Every rank sends a parcel to every rank, and prints
 * "rank R of N by" and the provider that reached each.
 *
 *   greeter next      only to the next rank
 *   greeter abort N   then the last rank aborts with code N, while the others are not in the
 * library
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <parcelport.h>

static void on_greeting(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port;
    *(int *)user += parcel->size == sizeof(int) && *(const int *)parcel->data == parcel->source;
}

static void check(pp_status status)
{
    if (status != PP_OK) {
        fprintf(stderr, "greeter: %s\n", pp_last_error());
        _exit(1);
    }
}

int main(int argc, char **argv)
{
    pp_port *port;
    pp_action greeting;
    int heard = 0;
    check(pp_open(NULL, &port));
    check(pp_register(port, "greeting", on_greeting, &heard, &greeting));
    check(pp_start(port));

    int rank = pp_rank(port), size = pp_size(port);
    int first = argc == 2 ? (rank + 1) % size : 0, count = argc == 2 ? 1 : size;
    for (int to = first; to < first + count; to++)
        check(pp_send(port, to, greeting, &rank, sizeof rank));
    check(pp_quiesce(port));
    printf("rank %d of %d by", rank, size);
    for (int to = first; to < first + count; to++)
        printf(" %s", pp_provider_name(port, to));
    printf("\n");

    if (argc == 3 && rank == size - 1)
        pp_abort(port, (int)strtol(argv[2], NULL, 10));
    if (argc == 3)
        sleep(120);
    check(pp_close(port));
    return heard == count && argc != 3 ? 0 : 2;
}
