/* Checks host names, merges repeated hosts, and places ranks in their slots. */
#include "tools/pprun/job/hosts.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/utsname.h>

#include "base/settings/settings.h"
#include "tools/pprun/job/local_host.h"
#include "tools/pprun/util/system.h"

enum { MAX_NAME = 255 };

/* ssh may put a name into a ProxyCommand, which a shell reads. So a name may have only characters
 * that mean nothing to a shell. */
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
    /* A user of a directory service has an @ in the user name, as in ada@example.org@node1. */
    for (const char *part = name; part < host; part += strcspn(part, "@") + 1)
        if (!is_plain(part, strcspn(part, "@")))
            return false;
    return strlen(name) <= MAX_NAME && (is_plain(host, strlen(host)) || is_ipv6(host));
}

/* Host names ignore case, but user names do not. */
static bool is_same_name(const char *one, const char *other)
{
    size_t user = (size_t)(without_user(one) - one);
    return strcasecmp(one, other) == 0 && strncmp(one, other, user) == 0;
}

static struct host *find_by_name(const struct hosts *hosts, const char *name, uint16_t port)
{
    /* The search runs backwards, because repeats mostly follow each other. */
    for (size_t i = hosts->count; i-- > 0;) {
        struct host *host = &hosts->items[i];
        if (host->port == port && (is_same_name(host->name, name) ||
                                   is_same_name(host_spelling(host, host->slots), name)))
            return host;
    }
    return NULL;
}

static struct host *find_or_append(struct hosts *hosts, const char *name, uint16_t port)
{
    struct host *known = find_by_name(hosts, name, port);
    if (known)
        return known;
    /* A port on loopback is forwarded to somewhere else, such as a container. */
    const bool local = is_loopback_name(name) ? port == 0 : is_local_host_name(name);
    for (size_t i = 0; local && i < hosts->count; i++)
        if (hosts->items[i].local)
            return &hosts->items[i];
    hosts->items = reallocate(hosts->items, hosts->count + 1, sizeof *hosts->items);
    hosts->items[hosts->count] =
        (struct host){.name = text_format("%s", name), .port = local ? 0 : port, .local = local};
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

bool hosts_add(struct hosts *hosts, const char *name, uint16_t port, uint32_t slots)
{
    if (strlen(name) > MAX_NAME)
        return fail("'%.40s...' is not a host name: one has at most %d bytes", name, MAX_NAME);
    if (!host_name_is_safe(name))
        return fail("'%s' is not a host name, user@host or an IP address", name);
    struct host *host = find_or_append(hosts, name, port);
    keep_spelling(host, name);
    hosts->has_slot_counts |= slots > 0 || host->slots > 0;
    host->slots += slots ? slots : 1;
    if (host->slots > PPI_MAX_RANKS)
        return fail("%s has more than %d slots", name, PPI_MAX_RANKS);
    return true;
}

void hosts_add_local(struct hosts *hosts)
{
    struct utsname system;
    uname(&system);
    hosts_add(hosts, host_name_is_safe(system.nodename) ? system.nodename : "localhost", 0, 0);
}

uint64_t hosts_slots(const struct hosts *hosts)
{
    uint64_t slots = 0;
    for (size_t i = 0; i < hosts->count; i++)
        slots += hosts->items[i].slots;
    return slots;
}

void hosts_divide_slots(struct hosts *hosts, uint32_t divisor)
{
    size_t kept = 0;
    for (struct host *host = hosts->items; host < hosts->items + hosts->count; host++) {
        host->slots /= divisor;
        if (host->slots > 0)
            hosts->items[kept++] = *host;
        else
            host_free(host);
    }
    hosts->count = kept;
}

bool hosts_place(struct hosts *hosts, uint32_t size)
{
    uint64_t slots = hosts_slots(hosts);
    if (size > slots && hosts->has_slot_counts)
        return fail("%" PRIu32 " ranks do not fit in %" PRIu64 " slot%s; lower -n, or give the "
                    "hosts more slots, as in -H host:4",
                    size, slots, slots == 1 ? "" : "s");

    uint32_t placed = 0;
    size_t used = 0;
    for (; placed < size; used++) {
        struct host *host = &hosts->items[used];
        /* A list without slot counts sets no limits, so its hosts share the ranks evenly. */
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
