/* This rank's rails of one provider, and what it tells the other ranks about them. */
#ifndef PPI_RAILS_H
#define PPI_RAILS_H

#include "base/error.h"
#include "core/state/job.h"
#include "providers/common/descriptor.h"

/* Gives each lane a rail for each chosen device, and fills in this rank's part of the directory.
 * If that makes none, `lack` says why. It fails only where no other provider should stand in. */
pp_status ppi_rails_open(struct ppi_job *job, enum ppi_provider_id provider,
                         const struct ppi_rail_config *config, struct ppi_address_table *table,
                         struct ppi_error *lack);

/* The NUMA node that all this rank's NICs are on, or else the lanes' own. */
int ppi_rails_node(const struct ppi_job *job);

/* Writes this rank's entry, into zeros, once the directory has its measures. */
void ppi_rails_describe(const struct ppi_job *job, enum ppi_provider_id provider,
                        const struct ppi_address_table *table, uint8_t *entry);

/* One NIC of a card, into zeros. `affinity` is the setting `peer_affinity`. */
void ppi_nic_describe(const struct ppi_device *device, const char *affinity, struct ppi_nic *nic);

/* For pp_open: refuses a bad `peer_affinity`, and a group of which this host has no device. */
pp_status ppi_rails_check(const struct ppi_settings *settings);

#endif
