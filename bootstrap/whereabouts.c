/* Reads lists of host:port, and looks up their names. */
#include "bootstrap/whereabouts.h"

#include <netdb.h>
#include <string.h>
#include <strings.h>

#include "bootstrap/deadline.h"

#define BLANKS " \t\r\n"

bool ppi_spot_next(const char **list, struct ppi_spot *spot)
{
    const char *at = *list + strspn(*list, BLANKS);
    bool bracketed = *at == '[';
    at += bracketed;
    size_t length = strcspn(at, bracketed ? "[],/" BLANKS : ":[],/" BLANKS);
    if (length == 0 || length >= sizeof spot->host)
        return false;
    *spot = (struct ppi_spot){0};
    memcpy(spot->host, at, length);
    at += length;
    if ((bracketed && *at++ != ']') || *at++ != ':')
        return false;

    unsigned port = 0;
    for (; *at >= '0' && *at <= '9' && port <= UINT16_MAX; at++)
        port = port * 10 + (unsigned)(*at - '0');
    at += strspn(at, BLANKS);
    if (port == 0 || port > UINT16_MAX || (*at != ',' && *at != '\0'))
        return false;
    spot->port = (uint16_t)port;
    spot->literal = ppi_ip_parse(
        strcasecmp(spot->host, "localhost") == 0 ? "127.0.0.1" : spot->host, &spot->ip);
    *list = at + (*at == ',');
    return true;
}

bool ppi_whereabouts_valid(const char *list)
{
    struct ppi_spot spot;
    do
        if (!ppi_spot_next(&list, &spot))
            return false;
    while (*list);
    return true;
}

bool ppi_whereabouts_on_loopback(const char *list)
{
    for (struct ppi_spot spot; ppi_spot_next(&list, &spot);)
        if (!spot.literal || !ppi_ip_is_loopback(spot.ip))
            return false;
    return true;
}

/* Whether an entry of `list` that starts before `end` has this host. */
static bool is_named_before(const char *list, const char *end, const char *host)
{
    struct ppi_spot spot;
    while (list != end && ppi_spot_next(&list, &spot))
        if (strcmp(spot.host, host) == 0)
            return true;
    return false;
}

/* One look-up serves every port that is listed for the host. */
static int look_up(const char *list, const char *host,
                   void (*found)(void *user, union ppi_endpoint address), void *user)
{
    struct addrinfo *entries;
    int error = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &entries);
    if (error)
        return error;
    for (struct ppi_spot spot; ppi_spot_next(&list, &spot);) {
        if (strcmp(spot.host, host) != 0)
            continue;
        for (const struct addrinfo *entry = entries; entry; entry = entry->ai_next) {
            union ppi_endpoint to = {0};
            memcpy(&to, entry->ai_addr, ppi_min(entry->ai_addrlen, sizeof to));
            *(entry->ai_family == AF_INET ? &to.v4.sin_port : &to.v6.sin6_port) = htons(spot.port);
            found(user, to);
        }
    }
    freeaddrinfo(entries);
    return 0;
}

int ppi_whereabouts_look_up(const char *list, uint64_t deadline,
                            void (*found)(void *user, union ppi_endpoint address), void *user)
{
    int last_error = 0;
    struct ppi_spot spot;
    for (const char *entry = list, *rest = list;
         ppi_time_until(deadline) > 0 && ppi_spot_next(&rest, &spot); entry = rest) {
        if (spot.literal || is_named_before(list, entry, spot.host))
            continue;
        const int error = look_up(list, spot.host, found, user);
        last_error = error ? error : last_error;
    }
    return last_error;
}
