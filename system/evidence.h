/* Judges how likely each address of this host is to lead to the job's other hosts. The evidence
 * decides which addresses and devices are kept where only so many fit. Names prove nothing: a
 * host's uplink may be a bridge that is named like a bridge for containers. */
#pragma once

#include "system/interfaces.h"

/* From the weakest to the strongest. */
enum ppi_evidence {
    PPI_NO_EVIDENCE,
    PPI_LEADS_OUT,     /* The interface has the default route, or rests on a hardware device. */
    PPI_SHARES_SUBNET, /* Another host of the job has an address in its subnet. */
    PPI_HAS_CONNECTED, /* The route to an address that has worked in this job leaves by it. */
};

/* Addresses of the job's other hosts. It starts as zeros. */
struct ppi_other_hosts {
    size_t count;
    struct {
        struct ppi_ip ip;
        unsigned route; /* If the address has worked, the index of the interface towards it. */
    } addresses[704];
};

/* Ignores the address if `others` is full. */
void ppi_other_hosts_add(struct ppi_other_hosts *others, struct ppi_ip ip, bool has_worked);

/* In these two, `others` is NULL if nothing is known about the job yet. */
enum ppi_evidence ppi_evidence_for(const struct ppi_interface *address,
                                   const struct ppi_other_hosts *others);
/* Puts the addresses with the strongest evidence first, and otherwise keeps their order. */
void ppi_sort_by_evidence(struct ppi_interfaces *interfaces, const struct ppi_other_hosts *others);
