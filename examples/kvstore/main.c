/* A key-value store: `pprun -n 3 kvstore SCRIPT SCRIPT`.
 *
 * Rank 0 serves. Each other rank is a client, which runs one script and prints a line for each of
 * its commands:
 *
 *     put KEY FILE     stores the file's bytes
 *     get KEY FILE     writes the value to the file
 *     await KEY FILE   the same, but waits until the key has a value
 *     delete KEY
 *     timeout MS       sets the deadline of later commands; 10,000 at first, and -1 for none */
#include <stdio.h>
#include <stdlib.h>

#include "kvstore.h"

const char *const verb_names[VERBS] = {"put", "get", "await", "delete", "leave"};
pp_action actions[VERBS];

static pp_port *port;

void die(const char *what, const char *why)
{
    fprintf(stderr, "kvstore: %s: %s\n", what, why);
    if (port)
        pp_abort(port, 1);
    exit(1);
}

void check(pp_status status)
{
    if (status != PP_OK)
        die(pp_strerror(status), pp_last_error());
}

void check_among_survivors(pp_status status)
{
    if (status != PP_ERR_PEER_LOST)
        check(status);
}

int main(int argc, char **argv)
{
    check(pp_open(NULL, &port));
    for (int verb = 0; verb < VERBS; verb++)
        check(pp_register(port, verb_names[verb], server_handlers[verb], NULL, &actions[verb]));
    check(pp_start(port));
    if (argc < 2 || argc != pp_size(port))
        die("usage", "pprun -n N kvstore SCRIPT..., with a script for each rank but the first");

    setvbuf(stdout, NULL, _IOLBF, 0);
    if (pp_rank(port) == SERVER)
        serve(port);
    else
        run_script(port, argv[pp_rank(port)]);

    pp_port *closing = port;
    port = NULL;
    check_among_survivors(pp_close(closing));
    /* Free this only now, because after a loss, callbacks may run until the port is closed. */
    free_table();
    return 0;
}
