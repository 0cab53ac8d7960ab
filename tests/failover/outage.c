/* Keeps the ledger's traffic going, while it takes the steps that its arguments name.
 *
 *   outage KIB STEP...
 *   outage KIB connect=ADDRESS STEP...    as a lone client, with the traffic of echo.h
 *   outage KIB listen=WHERE               as that client's server
 *
 *   RANK:COMMAND    that rank runs a shell command, which must succeed
 *   rises=COUNTER   waits until the job's total has risen since the step before began
 *   rounds=N        waits for so many rounds
 *   provider=NAME   waits until pp_provider_name gives that name for every peer
 *
 * KIB is the size of a large transfer. Rank 0 prints the job's failovers, and its longest round. */
#include <inttypes.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "echo.h"
#include "ledger.h"

static pp_port *port;
static struct ledger *ledger;
static uint64_t longest_round;

void ledger_fail(const char *what, const char *why)
{
    fprintf(stderr, "outage: %s: %s\n", what, why);
    exit(1);
}

static void check(pp_status status)
{
    if (status != PP_OK)
        ledger_fail(pp_strerror(status), pp_last_error());
}

static uint64_t milliseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_nsec / 1000000;
}

static uint64_t sum(uint64_t value)
{
    check(pp_allreduce(port, &value, 1, PP_UINT64, PP_SUM));
    return value;
}

/* Returns the sum of the ranks' values, which keeps them in step. */
static uint64_t play_round(uint64_t value)
{
    const uint64_t start = milliseconds();
    if (ledger)
        ledger_round(ledger, ALL_TRAFFIC);
    else
        echo_round(port);
    value = sum(value);
    const uint64_t time = milliseconds() - start;
    longest_round = time > longest_round ? time : longest_round;
    return value;
}

/* A counter for a device is on those ranks alone that have the device. */
static uint64_t counter(const char *name)
{
    uint64_t value;
    return pp_counter(port, name, &value) == PP_OK ? value : 0;
}

static bool is_running(pid_t *child, const char *command)
{
    int status = 0;
    if (*child > 0 && waitpid(*child, &status, WNOHANG) != 0)
        *child = 0;
    if (status != 0)
        ledger_fail(command, "it failed");
    return *child > 0;
}

static void run_command(int rank, char *command)
{
    pid_t child = 0;
    char *words[] = {"sh", "-ec", command, NULL};
    if (rank == pp_rank(port) && posix_spawnp(&child, "sh", NULL, NULL, words, environ) != 0)
        ledger_fail(command, "it could not be started");
    while (play_round(is_running(&child, command)) > 0)
        continue;
}

static const char *value_of(const char *step, const char *key)
{
    return step && strncmp(step, key, strlen(key)) == 0 ? step + strlen(key) : NULL;
}

static uint64_t count_peers_not_on(const char *provider)
{
    uint64_t count = 0;
    for (int rank = 0; rank < pp_size(port); rank++)
        count += rank != pp_rank(port) && strcmp(pp_provider_name(port, rank), provider) != 0;
    return count;
}

static void await_provider(const char *provider)
{
    while (play_round(count_peers_not_on(provider)) > 0)
        continue;
}

static void take_steps(char **steps)
{
    for (; *steps; steps++) {
        char *colon;
        const long rank = strtol(*steps, &colon, 10);
        const char *rounds = value_of(*steps, "rounds="), *rising = value_of(steps[1], "rises=");
        const uint64_t before = rising ? sum(counter(rising)) : 0;
        if (*colon == ':')
            run_command((int)rank, colon + 1);
        else if (value_of(*steps, "provider="))
            await_provider(value_of(*steps, "provider="));
        else if (!rounds)
            ledger_fail(*steps, "that is no step, or follows none");
        for (long left = rounds ? strtol(rounds, NULL, 10) : 0; left > 0; left--)
            play_round(0);
        while (rising && play_round(counter(rising)) == before)
            continue;
        steps += rising != NULL;
    }
}

static void run_as_rank(size_t large_size, char **steps)
{
    ledger = ledger_open(port, large_size);
    check(pp_start(port));
    ledger_join(ledger);
    take_steps(steps);
    ledger_close(ledger);
}

static void run_alone(size_t large_size, char **steps)
{
    echo_register(port, large_size);
    check(pp_start(port));
    if (value_of(*steps, "listen="))
        echo_serve(port, value_of(*steps, "listen="));
    else
        echo_connect(port, value_of(*steps, "connect="));
    take_steps(steps + 1);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        ledger_fail("usage", "outage KIB STEP...");
    check(pp_open(NULL, &port));
    const bool is_alone = value_of(argv[2], "listen=") || value_of(argv[2], "connect=");
    (is_alone ? run_alone : run_as_rank)(strtoul(argv[1], NULL, 10) * 1024, argv + 2);
    const uint64_t failovers = sum(counter("failovers"));
    if (pp_rank(port) == 0)
        printf("failovers %" PRIu64 "\nlongest_ms %" PRIu64 "\n", failovers, longest_round);
    check(pp_close(port));
    return 0;
}
