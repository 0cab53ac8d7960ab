/* Every rank streams parcels to every other: `all_to_all SIZE COUNT [SIZE COUNT]...`, with a stage
 * for each pair. At the end rank 0 prints a line for each: its seconds, and the most KiB that any
 * rank had had resident by its end. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <parcelport.h>

#include "basics.h"

enum { LARGEST = 256 << 10, MOST_STAGES = 32 };

static char payload[LARGEST];
static pp_port *port;
static pp_action action;
static size_t bytes_sent, bytes_received;

static void check(pp_status status)
{
    if (status != PP_OK)
        die(pp_strerror(status), pp_last_error());
}

static void on_parcel(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)lane, (void)user;
    bytes_received += parcel->size;
}

/* Not getrusage, whose figure includes the launcher's from before the exec. The kernel sums its
 * counts lazily, so this one can fall a little. */
static double peak_resident_kib(void)
{
    static const char label[] = "VmHWM:";
    static double highest;
    char line[256];
    double kib = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, label, sizeof label - 1) == 0)
            kib = strtod(line + sizeof label - 1, NULL);
    if (!status || kib == 0)
        die("/proc/self/status", "it has no VmHWM");
    fclose(status);
    highest = kib > highest ? kib : highest;
    return highest;
}

static void send_to_all(size_t size)
{
    const int rank = pp_rank(port), ranks = pp_size(port);
    for (int step = 1; step < ranks; step++)
        check(pp_send(port, (rank + step) % ranks, action, payload, size));
    bytes_sent += size * (size_t)(ranks - 1);
}

static double time_stage(size_t size, long count)
{
    if (size > sizeof payload)
        die("all_to_all", "a size is over 256 KiB");
    const double start = seconds_now();
    while (count-- > 0)
        send_to_all(size);
    check(pp_quiesce(port));
    return seconds_now() - start;
}

int main(int argc, char **argv)
{
    double seconds[MOST_STAGES], peaks[MOST_STAGES];
    const int stages = argc / 2;
    if (argc % 2 == 0 || stages < 1 || stages > MOST_STAGES)
        die("usage", "all_to_all SIZE COUNT [SIZE COUNT]...");
    memset(payload, 1, sizeof payload);
    check(pp_open(NULL, &port));
    check(pp_register(port, "parcel", on_parcel, NULL, &action));
    check(pp_start(port));
    /* The links are made before the clock starts, or they would flatter the longer stage. */
    send_to_all(1);
    check(pp_quiesce(port));

    for (int i = 0; i < stages; i++) {
        seconds[i] =
            time_stage(strtoul(argv[2 * i + 1], NULL, 10), strtol(argv[2 * i + 2], NULL, 10));
        peaks[i] = peak_resident_kib();
        check(pp_allreduce(port, &peaks[i], 1, PP_DOUBLE, PP_MAX));
    }
    if (bytes_received != bytes_sent)
        die("all_to_all", "parcels are missing");
    const bool prints = pp_rank(port) == 0;
    check(pp_close(port));
    for (int i = 0; prints && i < stages; i++)
        printf("%g %g\n", seconds[i], peaks[i]);
    return 0;
}
