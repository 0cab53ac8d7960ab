/* The root's record of the hosts that ranks have arrived from. It tells where each rank is, and
 * finds hosts whose addresses cannot work, before any rank waits for a link in vain. */
#pragma once

#include "base/table.h"
#include "bootstrap/tree/messages.h"

/* It starts as zeros. */
struct ppi_locations {
    struct ppi_table hosts;
    const struct ppi_known_host *roots_host;
};

/* Sets `contact->location` for a rank whose connection came from `source`. The first call is for
 * the root itself, with a loopback source. If it fails, the job cannot work. */
pp_status ppi_locate(struct ppi_locations *locations, struct ppi_boot_contact *contact,
                     struct ppi_ip source, struct ppi_error *error);
void ppi_locations_free(struct ppi_locations *locations);
