/* A rank that closes the standard descriptors named by the digits of its argument, and then sends a
 * parcel to every rank. It exits with 3 if one of those descriptors ever takes a write, and with 4
 * if one is a file of the library's. A second argument allows a placeholder while the port is open.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include <parcelport.h>

static const char *closed;
static bool may_have_placeholder;

static void check(pp_status status)
{
    if (status != PP_OK)
        exit(1);
    for (const char *digit = closed; *digit; digit++) {
        if (write(*digit - '0', "progress\n", 9) >= 0 || errno != EBADF)
            exit(3);
        /* The background thread has a placeholder for a moment while it accepts a link. */
        for (int flags; !may_have_placeholder && (flags = fcntl(*digit - '0', F_GETFL)) >= 0;)
            if (flags != O_PATH)
                exit(4);
    }
}

static void ignore(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port, (void)parcel, (void)user;
}

int main(int argc, char **argv)
{
    closed = argv[1];
    may_have_placeholder = argc > 2;
    for (const char *digit = closed; *digit; digit++)
        close(*digit - '0');
    pp_port *port;
    pp_action action;
    void *shared;
    check(pp_open(NULL, &port));
    check(pp_register(port, "ignore", ignore, NULL, &action));
    check(pp_start(port));
    check(pp_alloc(port, 1 << 20, &shared));
    for (int rank = 0; rank < pp_size(port); rank++)
        check(pp_send(port, rank, action, "", 0));
    check(pp_quiesce(port));
    pp_free(port, shared);
    may_have_placeholder = false;
    check(pp_close(port));
    return 0;
}
