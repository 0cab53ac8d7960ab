/* One of two ranks. Rank 0 puts 256 MiB, and makes small calls to the same rank meanwhile. It
 * prints the longest call, in seconds. */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include <parcelport.h>

#include "basics.h"

static char bulk[256 << 20];

static void check(pp_status status)
{
    if (status != PP_OK)
        die("call_behind_bulk", pp_last_error());
}

static void on_call(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)user;
    check(pp_reply(port, parcel, NULL, 0));
}

static void on_reply(pp_port *port, const pp_parcel *reply, void *has_reply)
{
    (void)port;
    check(reply->status);
    *(bool *)has_reply = true;
}

static void on_done(pp_port *port, pp_status status, void *is_done)
{
    (void)port;
    check(status);
    *(bool *)is_done = true;
}

static double time_longest_call(pp_port *port, pp_action action, const pp_remote *remote)
{
    double longest = 0;
    bool is_done = false;
    check(pp_put(port, remote, 0, bulk, sizeof bulk, (pp_done){on_done, &is_done}));
    while (!is_done) {
        bool has_reply = false;
        const double start = seconds_now();
        check(pp_call(port, 1, action, &start, sizeof start, -1, on_reply, &has_reply, NULL));
        while (!has_reply)
            check(pp_wait(port, -1));
        const double time = seconds_now() - start;
        longest = time > longest ? time : longest;
    }
    return longest;
}

int main(void)
{
    pp_port *port;
    pp_action action;
    pp_remote remote;
    memset(bulk, 1, sizeof bulk);
    check(pp_open(NULL, &port));
    check(pp_register(port, "call", on_call, NULL, &action));
    check(pp_start(port));
    if (pp_rank(port) == 1)
        check(pp_expose(port, bulk, sizeof bulk, PP_WRITE, NULL, NULL, &remote));
    check(pp_broadcast(port, 1, &remote, sizeof remote));
    if (pp_rank(port) == 0)
        printf("%.6f\n", time_longest_call(port, action, &remote));
    check(pp_close(port));
    return 0;
}
