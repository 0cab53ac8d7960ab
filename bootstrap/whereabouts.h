/* Where a listener may be, as text: "host:port", or several with commas between, as in PP_ROOT. */
#ifndef PPI_WHEREABOUTS_H
#define PPI_WHEREABOUTS_H

#include <stdint.h>

#include "system/ip.h"

/* One entry of the list. */
struct ppi_spot {
    char host[256];
    uint16_t port;
    bool literal; /* The host needs no look-up, and is `ip`. */
    struct ppi_ip ip;
};

/* Reads the entry at *list and moves past it. False at the end, or at a bad entry. */
bool ppi_spot_next(const char **list, struct ppi_spot *spot);

bool ppi_whereabouts_valid(const char *list);
bool ppi_whereabouts_on_loopback(const char *list);

/* Calls `found` with each address of each entry that is a name. May block for seconds, but begins
 * no look-up after the deadline. Returns 0, or an error of getaddrinfo. */
int ppi_whereabouts_look_up(const char *list, uint64_t deadline,
                            void (*found)(void *user, union ppi_endpoint address), void *user);

#endif
