/* Runs a test as a job of one rank, or of two that are threads. */
#include "loopback.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct end {
    int rank;
    struct channel channel;
    struct report *report;
    enum outcome outcome;
};

static void *take_end(void *argument)
{
    struct end *end = argument;
    const struct job job = {JOB_PAIRED, end->rank, 2, &end->channel};
    end->outcome = run_trial(&job, end->report);
    close(end->channel.fd);
    return NULL;
}

enum outcome run_in_loopback(struct report *report)
{
    const char *provider = report->step->options.provider;
    if (!*provider || strcmp(provider, "self") == 0)
        return run_trial(&(struct job){JOB_ALONE, .size = 1}, report);

    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) != 0) {
        keep_reason("cannot make a pair of sockets: %s", strerror(errno));
        return TRIAL_BROKEN;
    }
    struct report silence = {.step = report->step};
    struct end client = {0, {.fd = fds[0], .other = "server"}, report, TRIAL_BROKEN};
    struct end server = {1, {.fd = fds[1], .other = "client"}, &silence, TRIAL_BROKEN};
    pthread_t thread;
    const int error = pthread_create(&thread, NULL, take_end, &server);
    if (error) {
        close(fds[0]);
        close(fds[1]);
        keep_reason("cannot start a thread: %s", strerror(error));
        return TRIAL_BROKEN;
    }
    take_end(&client);
    pthread_join(thread, NULL);
    return client.outcome;
}
