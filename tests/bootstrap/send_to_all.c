/* A whole job, through the public API alone. Every rank sends a parcel to every rank, and prints
 * "rank R of N by" and the provider that reached each.
 *
 *   send_to_all next         sends only to the next rank
 *   send_to_all abort N      then the last rank aborts with code N, while the others sleep
 *   send_to_all interrupt N  the last rank aborts while the others run barriers
 *   send_to_all quit N       the last rank exits while the others run barriers
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <parcelport.h>

static void on_parcel(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port;
    *(int *)user += parcel->size == sizeof(int) && *(const int *)parcel->data == parcel->source;
}

static void check(pp_status status)
{
    if (status != PP_OK) {
        fprintf(stderr, "send_to_all: %s\n", pp_last_error());
        _exit(1);
    }
}

static void end_early(pp_port *port, const char *how, int code)
{
    bool is_last = pp_rank(port) == pp_size(port) - 1;
    for (int i = 0; strcmp(how, "abort") != 0 && (!is_last || i < 20); i++)
        check(pp_barrier(port));
    if (is_last && strcmp(how, "quit") == 0)
        _exit(code);
    if (is_last)
        pp_abort(port, code);
    sleep(120);
}

int main(int argc, char **argv)
{
    pp_port *port;
    pp_action parcel_action;
    int received = 0;
    check(pp_open(NULL, &port));
    check(pp_register(port, "parcel_action", on_parcel, &received, &parcel_action));
    check(pp_start(port));

    int rank = pp_rank(port), size = pp_size(port);
    int first = argc == 2 ? (rank + 1) % size : 0, count = argc == 2 ? 1 : size;
    for (int to = first; to < first + count; to++)
        check(pp_send(port, to, parcel_action, &rank, sizeof rank));
    check(pp_quiesce(port));
    printf("rank %d of %d by", rank, size);
    for (int to = first; to < first + count; to++)
        printf(" %s", pp_provider_name(port, to));
    printf("\n");

    if (argc == 3)
        end_early(port, argv[1], (int)strtol(argv[2], NULL, 10));
    check(pp_close(port));
    return received == count && argc != 3 ? 0 : 2;
}
