/* One rank of a job that reports losses, for the tests to drive. It prints "rank R of N" once it
 * has started, "lost L: REASON" for each loss, and "closed: STATUS" after pp_close. Its arguments
 * are steps, and "R:step" is for rank R alone:
 *
 *   adopt=R/N  as the first step: starts with the test as its exchange, as the joiner does
 *   hear=N     makes progress until it has heard of N losses in all
 *   barrier    passes a barrier
 *   send=R     sends rank R a parcel, and does not wait for it
 *   receive=N  makes progress until N such parcels have come
 *   wait       prints "waiting", and reads a line, with no call of the library
 *   fork       leaves a child that sleeps until stdin ends
 *   reset      resets every TCP connection that it has
 *   starve=R   sends to rank R with no descriptor to spare, until it hears of a loss
 *   die        kills itself
 *   exit       exits, and goes on in an exit handler that is older than any of the library's
 *   abort=N    aborts the job */
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <parcelport.h>

enum { MOST_DESCRIPTORS = 256 };

static pp_port *port;
static pp_action parcel_action;
static long parcels, losses;
static char **steps; /* The steps that are left. */
static bool goes_on_at_exit;

static void check(pp_status status)
{
    if (status != PP_OK) {
        fprintf(stderr, "loss_reporter: %s\n", pp_last_error());
        pp_close(port);
        exit(1);
    }
}

static void on_parcel(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)lane, (void)parcel, (void)user;
    parcels++;
}

static void on_loss(pp_port *lane, int rank, void *user)
{
    (void)lane, (void)user;
    printf("lost %d: %s\n", rank, pp_last_error());
    losses++;
}

static pp_status exchange_through_test(const void *mine, void *everyones, size_t size, void *user)
{
    printf("exchange ");
    for (size_t i = 0; i < size; i++)
        printf("%02x", ((const unsigned char *)mine)[i]);
    printf("\n");
    const size_t ranks = *(const size_t *)user;
    return fread(everyones, size, ranks, stdin) == ranks ? PP_OK : PP_ERR_PEER_LOST;
}

static void reset_connections(void)
{
    for (int fd = 3; fd < MOST_DESCRIPTORS; fd++) {
        struct sockaddr_storage peer = {0};
        if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0 &&
            peer.ss_family != AF_UNIX)
            shutdown(fd, SHUT_RDWR);
    }
}

static void send_without_descriptors(int rank)
{
    int taken[MOST_DESCRIPTORS], count = 0;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){MOST_DESCRIPTORS, MOST_DESCRIPTORS});
    for (int fd; (fd = dup(STDIN_FILENO)) >= 0;)
        taken[count++] = fd;
    pp_send(port, rank, parcel_action, "", 0);
    while (losses == 0)
        pp_wait(port, -1);
    while (count > 0)
        close(taken[--count]);
}

static void take_step(const char *step)
{
    const char *equals = strchr(step, '=');
    const int number = equals ? (int)strtol(equals + 1, NULL, 10) : 0;
    if (strncmp(step, "hear=", 5) == 0) {
        while (losses < number)
            pp_wait(port, -1);
    } else if (strcmp(step, "barrier") == 0) {
        check(pp_barrier(port));
    } else if (strncmp(step, "send=", 5) == 0) {
        check(pp_send(port, number, parcel_action, "", 0));
    } else if (strncmp(step, "receive=", 8) == 0) {
        while (parcels < number)
            pp_wait(port, -1);
    } else if (strcmp(step, "wait") == 0) {
        puts("waiting");
        getchar();
    } else if (strcmp(step, "fork") == 0) {
        if (fork() == 0)
            _exit(poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, -1) != 1);
    } else if (strcmp(step, "reset") == 0) {
        reset_connections();
    } else if (strncmp(step, "starve=", 7) == 0) {
        send_without_descriptors(number);
    } else if (strcmp(step, "die") == 0) {
        raise(SIGKILL);
    } else if (strcmp(step, "exit") == 0) {
        goes_on_at_exit = true;
        exit(0);
    } else if (strncmp(step, "abort=", 6) == 0) {
        pp_abort(port, number);
    } else if (strncmp(step, "adopt=", 6) != 0) {
        fprintf(stderr, "loss_reporter: no step is called %s\n", step);
        exit(2);
    }
}

static pp_status start(const char *first_step)
{
    if (!first_step || strncmp(first_step, "adopt=", 6) != 0)
        return pp_start(port);
    char *slash;
    const long rank = strtol(first_step + 6, &slash, 10);
    size_t size = strtoul(slash + 1, NULL, 10);
    return pp_start_with(port, (int)rank, (int)size, exchange_through_test, &size);
}

static void take_steps_and_close(void)
{
    while (*steps) {
        char *whole = *steps++, *step;
        const long rank = strtol(whole, &step, 10);
        if (*step != ':')
            take_step(whole);
        else if (rank == pp_rank(port))
            take_step(step + 1);
    }
    const pp_status closed = pp_close(port);
    printf("closed: %s\n", pp_strerror(closed));
}

static void on_exit_of_process(void)
{
    if (goes_on_at_exit)
        take_steps_and_close();
}

int main(int argc, char **argv)
{
    steps = argv + (argc > 0);
    setvbuf(stdout, NULL, _IOLBF, 0);
    atexit(on_exit_of_process);
    check(pp_open(NULL, &port));
    check(pp_register(port, "parcel_action", on_parcel, NULL, &parcel_action));
    pp_on_peer_lost(port, on_loss, NULL);
    check(start(*steps));
    printf("rank %d of %d\n", pp_rank(port), pp_size(port));
    take_steps_and_close();
    return 0;
}
