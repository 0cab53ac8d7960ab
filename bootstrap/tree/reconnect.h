/* Makes the connector for a new lifeline to a rank of the running job. The state of its race tells
 * apart a rank that has ended (PPI_RACE_LOST), a rank that is stopped (PPI_RACE_CONNECTED) and a
 * host that is out of reach (PPI_RACE_UNREACHED). */
#pragma once

#include "bootstrap/tree/messages.h"
#include "system/net/connector.h"

/* `keepalive` is 0 for a rank on this host. Returns NULL if memory or descriptors are short. */
struct ppi_connector *ppi_reconnect(const struct ppi_boot_contact *contact,
                                    const struct ppi_credentials *credentials,
                                    struct ppi_boot_attach request, uint64_t keepalive,
                                    uint64_t now);
