/* Opens this rank's rails of one provider, and describes them for the other ranks. */
#pragma once

#include "core/state/job.h"
#include "providers/list.h"

/* If the list is `auto`, adds the provider that this host's fabric NICs need. Returns that
 * provider's index, or 0 if none was added. */
int ppi_rails_detect(struct ppi_provider_list *providers);

/* Whether `disable_verbs` turns the provider off under `auto`, and the fallback stands behind it.
 */
bool ppi_rails_are_rdma(const struct ppi_settings *settings, int provider);

/* Lists the devices of a provider that uses devices, as ppi_select_devices does. */
pp_status ppi_rails_select(const struct ppi_provider *provider,
                           const struct ppi_rail_config *config, struct ppi_devices *devices);

/* Opens a rail of the provider with that index for each lane and each selected device, and fills in
 * this rank's part of `table`. If there is no rail afterwards, `table->lack` says why. The call
 * fails only if no other provider should stand in for this one. */
pp_status ppi_rails_open(struct ppi_job *job, int provider, const struct ppi_rail_config *config,
                         struct ppi_address_table *table);

/* A rail refers to its device, so the table is freed only after the job. */
void ppi_rails_free_table(struct ppi_address_table *table);

/* Returns the NUMA node that all of this rank's NICs are on, or else the lanes' own node. */
int ppi_rails_node(const struct ppi_job *job);

size_t ppi_rails_longest_address(const struct ppi_job *job, const struct ppi_address_table *table);
/* Writes this rank's contact and addresses into the zeroed `entry`. The ranks must have agreed on
 * the table's dimensions. A rail that this rank lacks keeps an address of zeros. */
void ppi_rails_describe(const struct ppi_job *job, const struct ppi_address_table *table,
                        uint8_t *entry);

/* Describes a device in the zeroed `nic`. `affinity` is the setting `peer_affinity`. */
void ppi_nic_describe(const struct ppi_device *device, const char *affinity, struct ppi_nic *nic);

/* For pp_open: refuses a bad `peer_affinity`, and a group of which this host has no device. */
pp_status ppi_rails_check(const struct ppi_settings *settings);
