/* The list of hosts: names checked, repeats merged, and ranks placed. */
#include "tools/pprun/job/hosts.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/utsname.h>

#include "base/settings/settings.h"
#include "tools/pprun/util/system.h"

enum { MAX_NAME = 255 };

/* ssh may put a name into a ProxyCommand, which a shell reads; so allow only what is inert. */
static bool is_plain(const char *text, size_t length)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    return length > 0 && text[0] != '-' && strspn(text, plain) >= length;
}

static bool is_ipv6(const char *text)
{
    char bare[INET6_ADDRSTRLEN];
    struct in6_addr address;
    size_t length = strcspn(text, "%");
    if (length >= sizeof bare)
        return false;
    snprintf(bare, sizeof bare, "%.*s", (int)length, text);
    const char *zone = text + length;
    return inet_pton(AF_INET6, bare, &address) == 1 &&
           (!*zone || is_plain(zone + 1, strlen(zone + 1)));
}

static const char *without_user(const char *name)
{
    const char *at = strrchr(name, '@');
    return at ? at + 1 : name;
}

bool host_name_is_safe(const char *name)
{
    const char *host = without_user(name);
    /* A directory service's user has an @ of its own, as in ada@example.org@node1. */
    for (const char *part = name; part < host; part += strcspn(part, "@") + 1)
        if (!is_plain(part, strcspn(part, "@")))
            return false;
    return strlen(name) <= MAX_NAME && (is_plain(host, strlen(host)) || is_ipv6(host));
}

/* Asks no name server: one that is slow or wrong must not decide where ranks run. */
static bool is_this_host(const char *name)
{
    struct utsname system;
    uname(&system);
    if (strcasecmp(name, system.nodename) == 0 || strcasecmp(name, "localhost") == 0 ||
        strcmp(name, "127.0.0.1") == 0 || strcmp(name, "::1") == 0)
        return true;
    /* On n1.a, "n1" is this host. On n1, nothing says which of "n1.a" and "n1.b" is. */
    system.nodename[strcspn(system.nodename, ".")] = '\0';
    return strcasecmp(name, system.nodename) == 0;
}

static bool is_same(const char *one, const char *other)
{
    size_t user = (size_t)(without_user(one) - one);
    return strcasecmp(one, other) == 0 && strncmp(one, other, user) == 0;
}

static struct host *find_or_append(struct hosts *hosts, const char *name, bool local)
{
    /* Backwards, because repeats mostly follow each other. */
    for (size_t i = hosts->count; i-- > 0;)
        if (local ? hosts->items[i].local : is_same(hosts->items[i].name, name))
            return &hosts->items[i];
    hosts->items = reallocate(hosts->items, hosts->count + 1, sizeof *hosts->items);
    hosts->items[hosts->count] = (struct host){.name = text_format("%s", name), .local = local};
    return &hosts->items[hosts->count++];
}

const char *host_spelling(const struct host *host, uint32_t slot)
{
    for (size_t i = host->spelling_count; i-- > 0;)
        if (host->spellings[i].first_slot <= slot)
            return host->spellings[i].name;
    return host->name;
}

static void keep_spelling(struct host *host, const char *name)
{
    if (strcmp(name, host_spelling(host, host->slots)) == 0)
        return;
    host->spellings =
        reallocate(host->spellings, host->spelling_count + 1, sizeof *host->spellings);
    host->spellings[host->spelling_count++] =
        (struct spelling){text_format("%s", name), host->slots};
}

static void host_free(struct host *host)
{
    for (size_t i = 0; i < host->spelling_count; i++)
        free(host->spellings[i].name);
    free(host->spellings);
    free(host->name);
}

bool hosts_add(struct hosts *hosts, const char *name, uint32_t slots)
{
    if (strlen(name) > MAX_NAME)
        return fail("'%.40s...' is not a host name: one has at most %d bytes", name, MAX_NAME);
    if (!host_name_is_safe(name))
        return fail("'%s' is not a host name, user@host or an IP address", name);
    struct host *host = find_or_append(hosts, name, is_this_host(name));
    keep_spelling(host, name);
    hosts->counted |= slots > 0 || host->slots > 0;
    host->slots += slots ? slots : 1;
    if (host->slots > PPI_MAX_RANKS)
        return fail("%s has more than %d slots", name, PPI_MAX_RANKS);
    return true;
}

void hosts_add_this_one(struct hosts *hosts)
{
    struct utsname system;
    uname(&system);
    hosts_add(hosts, host_name_is_safe(system.nodename) ? system.nodename : "localhost", 0);
}

uint64_t hosts_slots(const struct hosts *hosts)
{
    uint64_t slots = 0;
    for (size_t i = 0; i < hosts->count; i++)
        slots += hosts->items[i].slots;
    return slots;
}

bool hosts_place(struct hosts *hosts, uint32_t size)
{
    uint64_t slots = hosts_slots(hosts);
    if (size > slots && hosts->counted)
        return fail("%" PRIu32 " ranks do not fit in %" PRIu64 " slot%s; lower -n, or give the "
                    "hosts more slots, as in -H host:4",
                    size, slots, slots == 1 ? "" : "s");

    uint32_t placed = 0;
    size_t used = 0;
    for (; placed < size; used++) {
        struct host *host = &hosts->items[used];
        /* Bare names say nothing of how much a host can take, so they share the ranks evenly. */
        if (size > slots)
            host->slots = (uint32_t)(size / hosts->count + (used < size % hosts->count));
        host->first_rank = placed;
        host->ranks = host->slots < size - placed ? host->slots : size - placed;
        placed += host->ranks;
    }
    while (hosts->count > used)
        host_free(&hosts->items[--hosts->count]);
    return true;
}

void hosts_free(struct hosts *hosts)
{
    for (size_t i = 0; i < hosts->count; i++)
        host_free(&hosts->items[i]);
    free(hosts->items);
    *hosts = (struct hosts){0};
}
