/* `kvstore bench`: times puts and gets of one key, and checks each value that comes back. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "kvstore.h"

#define SECONDS_EACH 0.2

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void get_and_compare(const struct client *client, const char *key, void *bytes, size_t size)
{
    size_t found_size;
    void *found = get_value(client, GET, key, &found_size);
    if (!found || found_size != size || memcmp(found, bytes, size) != 0)
        die(key, "the server returned another value than it was given");
    free(found);
}

static void time_verb(const struct client *client, enum verb verb, const char *key, size_t size)
{
    void *bytes = memset(allocate(size), (int)(size % 251), size);
    const double start = seconds_now();
    double count = 0, seconds = 0;
    while (seconds < SECONDS_EACH) {
        (verb == PUT ? put_value : get_and_compare)(client, key, bytes, size);
        count++;
        seconds = seconds_now() - start;
    }
    printf("%s %8zu bytes: %10.2f us each, %10.1f MiB/s\n", verb == PUT ? "put" : "get", size,
           seconds / count * 1e6, count * (double)size / seconds / (1 << 20));
    free(bytes);
}

void bench(const struct client *client)
{
    char key[KEY_SIZE];
    snprintf(key, sizeof key, "bench.%d.%.6f", (int)getpid(), seconds_now());
    printf("over %s\n", pp_provider_name(client->port, client->server));
    const size_t sizes[] = {8, 64 << 10, 4 << 20};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        time_verb(client, PUT, key, sizes[i]);
        time_verb(client, GET, key, sizes[i]);
    }
    delete_value(client, key);
}
