/* Where a listener may be, as text: "host:port", or several with commas between, as in PP_ROOT. */
#ifndef PPI_WHEREABOUTS_H
#define PPI_WHEREABOUTS_H

#include "bootstrap/messages.h"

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

struct ppi_card_text {
    char who[128]; /* "rank 3 on node7" */
    char whereabouts[PPI_CARD_ADDRESSES * sizeof(struct ppi_address_text)];
};

struct ppi_card_text ppi_card_text(const struct ppi_card *card);

/* Opens a listener for this rank, and describes it. With `loopback_only` it is at `near`.
 * Otherwise `near`, an address of this host that is known to work or else loopback, comes first. */
pp_status ppi_card_listen(const struct ppi_settings *settings, int rank, struct ppi_ip near,
                          bool loopback_only, int *listener, struct ppi_card *card);

#endif
