/* Data-parallel training that outlives its workers:
 *
 *     pprun -n 4 --keep-going sgd --steps 2000 --pause 10 --listen 127.0.0.1:0
 *     sgd --steps 2000 --pause 10 --listen 127.0.0.1:0 --join ADDRESS
 *
 * Kill any rank, and the others go on. With --listen, each worker prints an address at which the
 * second command joins the job. --pause adds that many milliseconds to each step, to give you time.
 * The first worker prints the loss every 20 steps. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>
#include <unistd.h>

#include "sgd.h"

enum { STEPS_A_REPORT = 20 };

struct worker worker;

/* The other workers go on without this one, so it does not call pp_abort. */
_Noreturn void die(const char *what, const char *why)
{
    fprintf(stderr, "sgd: %s: %s\n", what, why);
    pp_leave(worker.port, 0);
    exit(1);
}

void check(pp_status status)
{
    if (status != PP_OK)
        die(pp_strerror(status), pp_last_error());
}

struct options {
    uint64_t steps, pause_ms;
    const char *listen, *join;
};

static bool parse_number(const char *text, uint64_t *number)
{
    char *end;
    *number = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end && *number <= UINT32_MAX;
}

static bool parse(char **words, struct options *options)
{
    for (; words[0]; words += 2) {
        const char *name = words[0], *value = words[1];
        if (!value)
            return false;
        if (strcmp(name, "--listen") == 0)
            options->listen = value;
        else if (strcmp(name, "--join") == 0)
            options->join = value;
        else if (!(strcmp(name, "--steps") == 0 && parse_number(value, &options->steps)) &&
                 !(strcmp(name, "--pause") == 0 && parse_number(value, &options->pause_ms)))
            return false;
    }
    return options->listen || !options->join;
}

static void train(const struct options *options)
{
    const struct timespec pause = {(time_t)(options->pause_ms / 1000),
                                   (long)(options->pause_ms % 1000) * 1000000};
    while (worker.state.step < options->steps) {
        float loss;
        int sponsor = -1;
        const bool has_stepped = take_step(&loss, &sponsor);
        if (has_stepped && worker.state.step % STEPS_A_REPORT == 0 &&
            pp_group_index(worker.group) == 0)
            printf("step %" PRIu64 ", workers %d, loss %.6f\n", worker.state.step,
                   pp_group_size(worker.group), (double)loss);
        /* The last step may have failed on another worker, which then needs this one to repeat it.
         */
        if (!has_stepped || sponsor >= 0 || worker.state.step == options->steps)
            regroup(worker.state.step < options->steps ? sponsor : -1);
        if (options->pause_ms > 0)
            thrd_sleep(&pause, NULL);
    }
}

int main(int argc, char **argv)
{
    struct options options = {.steps = 200};
    if (argc < 1 || !parse(argv + 1, &options)) {
        fputs("usage: sgd [--steps COUNT] [--pause MILLISECONDS] [--listen HOST:PORT [--join "
              "ADDRESS]]\n",
              stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    check(pp_open(NULL, &worker.port));
    register_actions();
    check(pp_start(worker.port));
    if (options.listen) {
        check(pp_listen(worker.port, options.listen, NULL, NULL));
        printf("rank %d, process %d, listens at %s\n", pp_rank(worker.port), (int)getpid(),
               pp_address(worker.port));
    }
    if (options.join) {
        join(options.join);
    } else {
        const int size = pp_size(worker.port);
        model_init(&worker.state.model);
        check(pp_group_open(worker.port, NULL, size, (uint64_t)size, &worker.group));
    }
    train(&options);

    /* pp_close reports a rank that was lost, which the training has outlived. */
    const pp_status closed = pp_close(worker.port);
    worker.port = NULL;
    check(closed == PP_ERR_PEER_LOST ? PP_OK : closed);
    return 0;
}
