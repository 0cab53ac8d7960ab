/* A listing tells the other ranks where one rank's door is. */
#ifndef PPI_LISTING_H
#define PPI_LISTING_H

#include "bootstrap/messages.h"

struct ppi_listing_text {
    char who[128]; /* "rank 3 on node7" */
    char whereabouts[PPI_LISTING_ADDRESSES * sizeof(struct ppi_address_text)];
};

struct ppi_listing_text ppi_listing_text(const struct ppi_listing *listing);

/* Opens a listener for this rank, and describes it. With `loopback_only` it is at `near`.
 * Otherwise `near`, an address of this host that is known to work or else loopback, comes first. */
pp_status ppi_listing_open(const struct ppi_settings *settings, int rank, struct ppi_ip near,
                           bool loopback_only, int *listener, struct ppi_listing *listing);

#endif
