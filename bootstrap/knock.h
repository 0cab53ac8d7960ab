/* An attempt at a lifeline to a rank of the running job, at all of its addresses. It never waits,
 * and tells apart a rank that has ended, one that is stopped, and a host that is out of reach. */
#ifndef PPI_KNOCK_H
#define PPI_KNOCK_H

#include <poll.h>

#include "bootstrap/handshake.h"

struct ppi_knock {
    struct ppi_pass pass;
    struct ppi_boot_attach caller;
    uint64_t keepalive; /* 0 within a host. */
    uint64_t began;
    uint64_t last_contact; /* With the rank's kernel. `began` if there was none. */
    uint64_t refused_at; /* Since when a credible address is closed and none connected, or never. */
    size_t count;
    struct ppi_knock_address {
        union ppi_endpoint to;
        enum { PPI_RESTING, PPI_CONNECTING, PPI_GREETING, PPI_JOINING, PPI_CLOSED } stage;
        bool is_credible; /* It is not likely to lead to some other machine. */
        uint64_t due;     /* When to connect, or to give that up. */
        struct ppi_channel channel;
        struct ppi_handshake handshake;
    } addresses[PPI_CONTACT_ADDRESSES];
};

enum ppi_knock_answer {
    PPI_UNREACHED,
    PPI_UNANSWERED, /* Its kernel has taken the connection. */
    PPI_ANSWERED,
    PPI_NOBODY_THERE,
};

/* NULL if memory is short. */
struct ppi_knock *ppi_knock_begin(const struct ppi_boot_contact *listing,
                                  const struct ppi_pass *pass, struct ppi_boot_attach caller,
                                  uint64_t keepalive, uint64_t now);
/* Accepts NULL. */
void ppi_knock_end(struct ppi_knock *knock);

/* With PPI_ANSWERED, gives the lifeline's channel. */
enum ppi_knock_answer ppi_knock_advance(struct ppi_knock *knock, uint64_t now,
                                        struct ppi_channel *channel);
/* Adds what to poll at `fds[*count]`, and returns the time by which to advance in any case. */
uint64_t ppi_knock_watch(const struct ppi_knock *knock, struct pollfd *fds, size_t *count);
/* Whether the rank may be about to accept it. */
bool ppi_knock_has_asked(const struct ppi_knock *knock);

#endif
