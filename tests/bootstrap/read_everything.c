/* A correct program for valgrind's memcheck. Two ranks fill each other's uninitialised memory with
 * parcels, puts and gets of many sizes, and then branch on every byte. With an argument, the
 * program also branches on a byte that nobody wrote, which memcheck must still report. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <parcelport.h>

enum { LARGEST = 1 << 20, FILLER = 7 };

static pp_port *port;
static char source[LARGEST];

static void check(pp_status status)
{
    if (status != PP_OK) {
        fprintf(stderr, "%s\n", pp_last_error());
        exit(1);
    }
}

static void read_bytes(const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (bytes[i] != FILLER)
            exit(2);
}

static void on_parcel(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)lane, (void)user;
    read_bytes(parcel->data, parcel->size);
}

static void put_and_get(size_t size, int peer, int argc)
{
    char *region = malloc(size + 1), *fetched = malloc(size);
    pp_remote mine, remotes[2];
    check(pp_expose(port, region, size + 1, PP_READ | PP_WRITE, NULL, NULL, &mine));
    check(pp_allgather(port, &mine, remotes, sizeof mine));
    check(pp_put(port, &remotes[peer], 0, source, size, (pp_done){0}));
    check(pp_quiesce(port));
    read_bytes(region, size);
    check(pp_get(port, &remotes[peer], 0, fetched, size, (pp_done){0}));
    check(pp_quiesce(port));
    read_bytes(fetched, size);
    if (argc > 1 && region[size] == FILLER)
        puts("the spare byte happens to match");
    check(pp_revoke(port, &mine, (pp_done){0}));
    check(pp_quiesce(port));
    free(region);
    free(fetched);
}

int main(int argc, char **argv)
{
    (void)argv;
    pp_action action;
    memset(source, FILLER, sizeof source);
    check(pp_open(NULL, &port));
    check(pp_register(port, "read", on_parcel, NULL, &action));
    check(pp_start(port));
    const int peer = !pp_rank(port);
    for (size_t size = 1; size <= LARGEST; size *= 16) {
        for (int i = 0; i < 3; i++)
            check(pp_send(port, peer, action, source, size));
        put_and_get(size, peer, argc);
    }
    printf("rank %d of %d\n", pp_rank(port), pp_size(port));
    check(pp_close(port));
    return 0;
}
