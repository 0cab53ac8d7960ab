/* A host list gives the addresses at which a listener may be, as text. It is "host:port", or
 * several such entries with commas between them, as in PP_ROOT. */
#pragma once

#include <stdint.h>

#include "system/ip.h"

struct ppi_host_entry {
    char host[256];
    uint16_t port;
    bool is_literal; /* The host needs no resolver, and its address is in `ip`. */
    struct ppi_ip ip;
};

/* Reads the entry at `*list`, and moves past it. Returns false at the end or at a bad entry. */
bool ppi_host_list_next(const char **list, struct ppi_host_entry *entry);

bool ppi_host_list_is_valid(const char *list);
/* Whether any entry needs the resolver. */
bool ppi_host_list_has_name(const char *list);
/* Whether every entry is a literal loopback address. */
bool ppi_host_list_is_loopback(const char *list);

/* Calls `found` with each address of each entry that is a name. It may block for seconds, but it
 * begins no look-up after the deadline. Returns 0, or an error of getaddrinfo. */
int ppi_host_list_resolve(const char *list, uint64_t deadline,
                          void (*found)(void *user, union ppi_endpoint address), void *user);
