/* Every rank sends every rank a parcel, and prints its rank and the provider that leads to each.
 * With an argument, the last rank then calls pp_abort with that code, or with "crash" crashes,
 * while rank 0 waits in the library and the others sleep outside it. */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <parcelport.h>

#include "../program.h"

static void on_greeting(pp_port *port, const pp_parcel *parcel, void *greetings)
{
    (void)port;
    (void)parcel;
    ++*(int *)greetings;
}

static void end_badly(pp_port *port, const char *how)
{
    if (pp_rank(port) == 0)
        check(pp_barrier(port));
    else if (pp_rank(port) < pp_size(port) - 1)
        pause();
    else if (strcmp(how, "crash") == 0)
        raise(SIGABRT);
    else
        pp_abort(port, (int)strtol(how, NULL, 10));
}

int main(int argc, char **argv)
{
    pp_port *port;
    pp_action greet;
    int greetings = 0;
    check(pp_open(NULL, &port));
    check(pp_register(port, "greet", on_greeting, &greetings, &greet));
    check(pp_start(port));
    for (int rank = 0; rank < pp_size(port); rank++)
        check(pp_send(port, rank, greet, NULL, 0));
    check(pp_quiesce(port));
    if (argc > 1)
        end_badly(port, argv[1]);

    bool met_all = greetings == pp_size(port);
    printf("%d", pp_rank(port));
    for (int rank = 0; rank < pp_size(port); rank++)
        printf(" %s", pp_provider_name(port, rank));
    printf("\n");
    check(pp_close(port));
    return met_all ? EXIT_SUCCESS : EXIT_FAILURE;
}
