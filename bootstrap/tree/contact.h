/* A listing tells the other ranks where one rank's door is. */
#ifndef PPI_BOOTSTRAP_CONTACT_H
#define PPI_BOOTSTRAP_CONTACT_H

#include "base/settings/settings.h"
#include "bootstrap/tree/messages.h"

struct ppi_boot_contact_text {
    char who[128]; /* "rank 3 on node7" */
    char hosts[PPI_CONTACT_ADDRESSES * sizeof(struct ppi_address_text)];
};

struct ppi_boot_contact_text ppi_boot_contact_text(const struct ppi_boot_contact *listing);

/* Opens a listener for this rank, and describes it. With `loopback_only` it is at `near`.
 * Otherwise `near`, an address of this host that is known to work or else loopback, comes first. */
pp_status ppi_boot_contact_open(const struct ppi_settings *settings, int rank, struct ppi_ip near,
                                bool loopback_only, int *listener,
                                struct ppi_boot_contact *listing);

#endif
