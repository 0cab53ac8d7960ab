/* pprun's hostfiles and its -H. The first byte says which, and the second how many ranks to place.
 * Counts the slots. */
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/settings/settings.h"
#include "tests/fuzz/fuzz.h"
#include "tests/wrap.h"
#include "tools/pprun/job/hostfile.h"

enum { IN_FILE, IN_LIST };

WRAP(getaddrinfo);

/* A name that begins with this host's name would otherwise go to the name server. */
int wrapped_getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                        struct addrinfo **addresses)
{
    (void)name, (void)service, (void)hints, (void)addresses;
    return EAI_NONAME;
}

static void check_hosts(const struct hosts *hosts)
{
    require(hosts->count > 0);
    for (const struct host *host = hosts->items; host < hosts->items + hosts->count; host++) {
        require(host->slots > 0 && host->slots <= PPI_MAX_RANKS);
        /* It is given to a remote shell. */
        const char *name = host_spelling(host, host->slots - 1);
        require(*name && *name != '-' && !strpbrk(name, " \t\r\n;&|$`'\"\\<>()*?"));
    }
}

static void check_places(const struct hosts *hosts, uint32_t ranks)
{
    uint32_t next = 0;
    for (const struct host *host = hosts->items; host < hosts->items + hosts->count; host++) {
        require(host->first_rank == next && host->ranks > 0);
        next += host->ranks;
    }
    require(next == ranks);
}

int fuzz_one(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    char *list = NULL;
    const bool is_file = take_byte(&input) % 2 == IN_FILE;
    const uint32_t ranks = 1U + take_byte(&input);
    struct hosts hosts = {0};
    const bool is_read = is_file ? hosts_add_file(&hosts, take_file(&input))
                                 : hosts_add_list(&hosts, list = take_text(&input));
    const int outcome = is_read ? (int)ppi_min(hosts_slots(&hosts), INT32_MAX) : refused();
    if (is_read) {
        check_hosts(&hosts);
        if (hosts_place(&hosts, ranks))
            check_places(&hosts, ranks);
    }
    hosts_free(&hosts);
    free(list);
    return outcome;
}

static void seed_hosts(const char *name, uint8_t kind, const char *text, int expected)
{
    put((const uint8_t[]){kind, 4}, 2);
    put_text(text);
    seed(name, expected);
}

void fuzz_seeds(void)
{
    seed_hosts("open_mpi", IN_FILE, "a slots = 2 max_slots=4 # two\nb max-slots=3\n", 5);
    seed_hosts("mpich", IN_FILE, "\xef\xbb\xbfone : 2\r\nada@two:3\r[fd00::1]:4\xc2\xa0\n", 9);
    seed_hosts("keys", IN_FILE, "a cpu=2 port=22 /* x\n*/ b:2 user=ada binding=core // y\n", 4);
    seed_hosts("grid_engine", IN_FILE, "a 2 all.q@a UNDEFINED\nb 3 all.q@b 0,0:0,1\n", 5);
    seed_hosts("pbs", IN_FILE, "n1\nN1\nn2\n\nlocalhost\n127.0.0.1\n", 5);
    seed_hosts("list", IN_LIST, "a,fe80::1%eth0,ada@example.org@c,[::2]", 4);
    seed_hosts("option", IN_LIST, "-oProxyCommand=x", REFUSED);
}
