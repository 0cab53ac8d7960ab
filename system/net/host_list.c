/* Parses host lists, and resolves the names in them. */
#include "system/net/host_list.h"

#include <netdb.h>
#include <string.h>
#include <strings.h>

#include "system/deadline.h"

#define BLANKS " \t\r\n"

bool ppi_host_list_next(const char **list, struct ppi_host_entry *entry)
{
    const char *at = *list + strspn(*list, BLANKS);
    bool bracketed = *at == '[';
    at += bracketed;
    size_t length = strcspn(at, bracketed ? "[],/" BLANKS : ":[],/" BLANKS);
    if (length == 0 || length >= sizeof entry->host)
        return false;
    *entry = (struct ppi_host_entry){0};
    memcpy(entry->host, at, length);
    at += length;
    if ((bracketed && *at++ != ']') || *at++ != ':')
        return false;

    unsigned port = 0;
    for (; *at >= '0' && *at <= '9' && port <= UINT16_MAX; at++)
        port = port * 10 + (unsigned)(*at - '0');
    at += strspn(at, BLANKS);
    if (port == 0 || port > UINT16_MAX || (*at != ',' && *at != '\0'))
        return false;
    entry->port = (uint16_t)port;
    entry->is_literal = ppi_ip_parse(
        strcasecmp(entry->host, "localhost") == 0 ? "127.0.0.1" : entry->host, &entry->ip);
    *list = at + (*at == ',');
    return true;
}

bool ppi_host_list_is_valid(const char *list)
{
    struct ppi_host_entry entry;
    do
        if (!ppi_host_list_next(&list, &entry))
            return false;
    while (*list);
    return true;
}

bool ppi_host_list_has_name(const char *list)
{
    for (struct ppi_host_entry entry; ppi_host_list_next(&list, &entry);)
        if (!entry.is_literal)
            return true;
    return false;
}

bool ppi_host_list_is_loopback(const char *list)
{
    for (struct ppi_host_entry entry; ppi_host_list_next(&list, &entry);)
        if (!entry.is_literal || !ppi_ip_is_loopback(entry.ip))
            return false;
    return true;
}

/* Whether an entry of `list` that starts before `end` has this host name. */
static bool is_named_before(const char *list, const char *end, const char *host)
{
    struct ppi_host_entry entry;
    while (list != end && ppi_host_list_next(&list, &entry))
        if (strcmp(entry.host, host) == 0)
            return true;
    return false;
}

/* One look-up serves every port that is listed for the host. */
static int look_up(const char *list, const char *host,
                   void (*found)(void *user, union ppi_endpoint address), void *user)
{
    struct addrinfo *results;
    int error = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &results);
    if (error)
        return error;
    for (struct ppi_host_entry entry; ppi_host_list_next(&list, &entry);) {
        if (strcmp(entry.host, host) != 0)
            continue;
        for (const struct addrinfo *result = results; result; result = result->ai_next) {
            union ppi_endpoint to = {0};
            memcpy(&to, result->ai_addr, ppi_min(result->ai_addrlen, sizeof to));
            *(result->ai_family == AF_INET ? &to.v4.sin_port : &to.v6.sin6_port) =
                htons(entry.port);
            found(user, to);
        }
    }
    freeaddrinfo(results);
    return 0;
}

int ppi_host_list_resolve(const char *list, uint64_t deadline,
                          void (*found)(void *user, union ppi_endpoint address), void *user)
{
    int last_error = 0;
    struct ppi_host_entry entry;
    for (const char *current = list, *rest = list;
         ppi_time_until(deadline) > 0 && ppi_host_list_next(&rest, &entry); current = rest) {
        if (entry.is_literal || is_named_before(list, current, entry.host))
            continue;
        const int error = look_up(list, entry.host, found, user);
        last_error = error ? error : last_error;
    }
    return last_error;
}
