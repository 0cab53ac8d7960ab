/* A rank that gets stuck. Argument N + 1 says how for rank N, which then waits for rank 0. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

static char bytes[8 << 20];
static pp_action note;
static const char *how;

#define IS(word) (strcmp(how, word) == 0)

static _Noreturn void sleep_for_ever(void)
{
    for (;;)
        pause();
}

static void on_note(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port, (void)parcel, (void)user;
    if (IS("callback"))
        sleep_for_ever();
}

static pp_status defer(pp_port *port, const pp_parcel *parcel, pp_chunk *chunks, void **context,
                       void *user)
{
    (void)port, (void)parcel, (void)chunks, (void)context, (void)user;
    return PP_AGAIN;
}

static void *wait_for_ever(void *lane)
{
    for (;;)
        pp_wait(lane, -1);
    return NULL;
}

static void block(pp_port *port)
{
    pp_port *last_lane = pp_lane(port, pp_lane_count(port) - 1);
    if (IS("threads"))
        pthread_create(&(pthread_t){0}, NULL, wait_for_ever, last_lane);
    if (IS("barrier") || IS("threads"))
        check(pp_barrier(port));
    if (IS("allreduce"))
        check(pp_allreduce(port, &(double){1}, 1, PP_DOUBLE, PP_SUM));
    if (IS("quiesce"))
        check(pp_quiesce(port));
    if (IS("close"))
        check(pp_close(port));
    while (IS("flood"))
        check(pp_send(port, 0, note, bytes, 2000));
    if (IS("large"))
        check(pp_send(port, 0, note, bytes, sizeof bytes));
    if (IS("flush")) {
        check(pp_post(port, 0, note, NULL, 0, &(pp_chunk){bytes, sizeof bytes}, 1, (pp_done){0}));
        check(pp_flush(port));
    }
}

static void make_progress(pp_port *port)
{
    for (int i = 0; i < 3 && IS("calls"); i++)
        check(pp_call(port, 0, note, NULL, 0, -1, on_note, NULL, NULL));
    if (IS("callback"))
        check(pp_send(port, pp_rank(port), note, NULL, 0));
    if (IS("placer"))
        check(pp_set_placer(port, note, defer));
    if (IS("calls") || IS("callback") || IS("wait") || IS("placer"))
        wait_for_ever(port);
    while (IS("poll") || IS("descriptor")) {
        pp_progress(port);
        if (IS("poll"))
            usleep(1000);
        else if (pp_arm(port) == PP_OK)
            poll(&(struct pollfd){.fd = pp_fd(port), .events = POLLIN}, 1, -1);
    }
}

int main(int argc, char **argv)
{
    const char *rank = getenv("PP_RANK");
    const long place = rank ? 1 + strtol(rank, NULL, 10) : argc;
    if (place >= argc)
        return 2;
    how = argv[place];
    if (IS("exit"))
        return 0;

    pp_port *port;
    const char *settings = IS("helped")      ? "progress_threads=1"
                           : IS("impatient") ? "bootstrap_timeout=10ms"
                                             : NULL;
    check(pp_open(settings, &port));
    check(pp_register(port, "no\nte", on_note, NULL, &note));
    if (IS("opened"))
        sleep_for_ever();
    if (pp_start(port) != PP_OK)
        sleep_for_ever();
    if (IS("stopped"))
        raise(SIGSTOP);
    if (IS("closed")) {
        check(pp_close(port));
        sleep_for_ever();
    }
    block(port);
    make_progress(port);
    sleep_for_ever();
}
