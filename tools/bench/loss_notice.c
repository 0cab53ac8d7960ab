/* One rank of a job whose rank 0, at the top of the lifelines' tree, is killed once all are idle.
 * It prints when it dies, and each of the others when it hears, in seconds on the monotonic clock.
 */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include <parcelport.h>

static void print_time(const char *event)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("%s %lld.%09ld\n", event, (long long)now.tv_sec, now.tv_nsec);
    fflush(stdout);
}

static void on_loss(pp_port *port, int rank, void *has_heard)
{
    (void)port, (void)rank;
    print_time("heard");
    *(bool *)has_heard = true;
}

int main(void)
{
    pp_port *port;
    bool has_heard = false;
    if (pp_open(NULL, &port) != PP_OK || pp_start(port) != PP_OK || pp_barrier(port) != PP_OK) {
        fprintf(stderr, "loss_notice: %s\n", pp_last_error());
        return 1;
    }
    pp_on_peer_lost(port, on_loss, &has_heard);
    if (pp_rank(port) == 0) {
        pp_flush(port);
        sleep(1);
        print_time("died");
        raise(SIGKILL);
    }
    while (!has_heard)
        pp_wait(port, -1);
    pp_close(port);
    return 0;
}
