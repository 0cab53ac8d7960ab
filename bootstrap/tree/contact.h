/* A contact tells the other ranks where one rank listens for lifelines. */
#pragma once

#include "base/settings/settings.h"
#include "bootstrap/tree/messages.h"

struct ppi_boot_contact_text {
    char who[128]; /* Such as "rank 3 on node7". */
    char hosts[(PPI_CONTACT_ADDRESSES + 2) * sizeof(struct ppi_address_text)]; /* A host list. */
};

struct ppi_boot_contact_text ppi_boot_contact_text(const struct ppi_boot_contact *contact);

/* The root's host cannot know which of its addresses other hosts reach, and may have more than fit
 * into a contact. So for a contact of that host, this puts first the address at which this rank has
 * reached the root. A loopback or link-local `root_address` changes nothing. */
void ppi_boot_contact_use_root_address(struct ppi_boot_contact *contact,
                                       struct ppi_ip root_address);

/* Opens a listening socket for this rank, and fills in its contact. `preferred` is an address of
 * this host that is known to work, or else loopback. With `loopback_only`, the socket is bound to
 * that address. Otherwise it is bound to all addresses, and the contact lists that one first. */
pp_status ppi_boot_contact_open(const struct ppi_settings *settings, int rank,
                                struct ppi_ip preferred, bool loopback_only, int *listener,
                                struct ppi_boot_contact *contact);
