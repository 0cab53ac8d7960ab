/* A key-value store that runs as a service. Its clients are separate commands. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kvstore.h"

static const char usage[] =
    "kvstore serve [HOST:PORT]       prints its address, and serves until SIGINT or SIGTERM\n"
    "kvstore put ADDRESS KEY         stores the standard input\n"
    "kvstore get ADDRESS KEY         prints the value, or exits with status 2 if there is none\n"
    "kvstore await ADDRESS KEY       the same, but waits until the key has a value\n"
    "kvstore delete ADDRESS KEY\n"
    "kvstore bench ADDRESS           times small and large values\n"
    "A client takes `--timeout MS` before its verb. The default is 10000, and -1 means none.";

enum { NO_VALUE = 2 };

static const char *const verb_names[VERBS] = {"put", "get", "await", "delete"};
pp_action actions[VERBS];

void die(const char *what, const char *why)
{
    fprintf(stderr, "kvstore: %s:%s%s\n", what, strchr(why, '\n') ? "\n" : " ", why);
    _Exit(1);
}

void check(pp_status status)
{
    if (status != PP_OK)
        die(pp_strerror(status), pp_last_error());
}

void *allocate(size_t size)
{
    void *block = calloc(1, size ? size : 1);
    if (!block)
        die("cannot allocate memory", strerror(errno));
    return block;
}

/* A client registers the verbs with no handlers, so no server can call it. */
static pp_port *start(const pp_handler *handlers)
{
    pp_port *port;
    check(pp_open(NULL, &port));
    for (int verb = 0; verb < VERBS; verb++)
        check(pp_register(port, verb_names[verb], handlers ? handlers[verb] : NULL, NULL,
                          &actions[verb]));
    check(pp_start(port));
    return port;
}

static void put_input(const struct client *client, const char *key)
{
    char *bytes = NULL, block[65536];
    size_t size = 0;
    FILE *copy = open_memstream(&bytes, &size);
    for (size_t count; copy && (count = fread(block, 1, sizeof block, stdin)) > 0;)
        fwrite(block, 1, count, copy);
    if (!copy || ferror(stdin) || ferror(copy) || fclose(copy) != 0)
        die("cannot read the value", strerror(errno));
    put_value(client, key, bytes, size);
    free(bytes);
}

/* Returns whether the key had a value. */
static bool run_verb(const struct client *client, enum verb verb, const char *key)
{
    if (verb == DELETE)
        return delete_value(client, key);
    if (verb == PUT) {
        put_input(client, key);
        return true;
    }
    size_t size;
    void *bytes = get_value(client, verb, key, &size);
    if (!bytes)
        return false;
    if (fwrite(bytes, 1, size, stdout) != size || fflush(stdout) != 0)
        die("cannot write the value", strerror(errno));
    free(bytes);
    return true;
}

static int read_timeout(const char *text)
{
    char *end;
    const long value = strtol(text, &end, 10);
    if (end == text || *end || value < -1 || value > INT_MAX)
        die(text, "a timeout is a number of milliseconds, or -1");
    return (int)value;
}

int main(int argc, char **argv)
{
    if ((argc == 2 || argc == 3) && strcmp(argv[1], "serve") == 0) {
        serve(start(server_handlers), argv[2]);
        return 0;
    }
    struct client client = {.timeout_ms = 10000};
    if (argc > 2 && strcmp(argv[1], "--timeout") == 0) {
        client.timeout_ms = read_timeout(argv[2]);
        argc -= 2;
        argv += 2;
    }
    const bool is_bench = argc == 3 && strcmp(argv[1], "bench") == 0;
    enum verb verb = argc == 4 ? PUT : VERBS;
    while (verb < VERBS && strcmp(argv[1], verb_names[verb]) != 0)
        verb++;
    if (verb == VERBS && !is_bench)
        die("usage", usage);
    if (!is_bench && strlen(argv[3]) > KEY_SIZE)
        die(argv[3], "a key has at most 64 bytes");

    client.port = start(NULL);
    connect_to_server(&client, argv[2]);
    if (is_bench)
        bench(&client);
    const bool has_value = is_bench || run_verb(&client, verb, argv[3]);
    check(pp_close(client.port));
    if (!has_value)
        fprintf(stderr, "kvstore: %s: it has no value\n", argv[3]);
    return has_value ? 0 : NO_VALUE;
}
