/* Opens, starts and closes ports as its arguments say, and then exits with status 0. An argument
 * "R:step" is for rank R alone.
 *
 *   open     opens a port, and does not start it
 *   start    opens a port and starts it
 *   meet     joins a barrier
 *   close    closes the last port that is still open
 *   leave    leaves the job with that port
 *   abort    aborts the job with code 0
 *   fail     exits with status 3
 *   die      kills itself
 *   pause    prints "ready", and sleeps until SIGTERM */
#include <signal.h>
#include <string.h>

#include "../program.h"

enum { MOST_PORTS = 4 };

static pp_port *ports[MOST_PORTS];
static int port_count;

static void await_sigterm(void)
{
    sigset_t sigterm;
    sigemptyset(&sigterm);
    sigaddset(&sigterm, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &sigterm, NULL);
    puts("ready");
    fflush(stdout);
    sigwait(&sigterm, &(int){0});
}

static void take_step(const char *step)
{
    if (strcmp(step, "open") == 0 || strcmp(step, "start") == 0)
        check(pp_open(NULL, &ports[port_count++]));
    pp_port *port = port_count > 0 ? ports[port_count - 1] : NULL;
    if (strcmp(step, "start") == 0) {
        check(pp_start(port));
    } else if (strcmp(step, "meet") == 0) {
        /* No rank ends before all have started. On a slow rank, this may report that end. */
        pp_barrier(port);
    } else if (strcmp(step, "close") == 0) {
        pp_close(port);
        port_count--;
    } else if (strcmp(step, "leave") == 0) {
        check(pp_leave(port, -1));
        port_count--;
    } else if (strcmp(step, "abort") == 0) {
        pp_abort(port, 0);
    } else if (strcmp(step, "fail") == 0) {
        exit(3);
    } else if (strcmp(step, "die") == 0) {
        raise(SIGKILL);
    } else if (strcmp(step, "pause") == 0) {
        await_sigterm();
    }
}

int main(int argc, char **argv)
{
    const char *own_rank = getenv("PP_RANK");
    for (int i = 1; i < argc; i++) {
        char *step;
        const long rank = strtol(argv[i], &step, 10);
        if (*step != ':')
            take_step(argv[i]);
        else if (own_rank && rank == strtol(own_rank, NULL, 10))
            take_step(step + 1);
    }
    return 0;
}
