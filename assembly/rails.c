/* Opens a provider on each device that was selected for it. */
#include "assembly/rails.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/engine/life_cycle.h"
#include "core/link/routes/address_table.h"
#include "providers/selection/devices.h"
#include "system/numa.h"

struct opening {
    struct ppi_job *job;
    const struct ppi_provider *provider;
    struct ppi_rail_config config;
    struct ppi_address_table *table;
};

int ppi_rails_detect(struct ppi_provider_list *providers)
{
    for (int index = 0; index < ppi_provider_count && providers->is_auto; index++) {
        const struct ppi_provider *provider = ppi_provider_at(index);
        const char *name = provider->detect ? provider->detect() : NULL;
        if (name) {
            providers->mask |= 1U << index;
            PPI_SET_NAME(providers->ofi_name, name);
            return index;
        }
    }
    return 0;
}

bool ppi_rails_are_rdma(const struct ppi_settings *settings, int provider)
{
    const struct ppi_provider *descriptor = ppi_provider_at(provider);
    return descriptor->is_rdma || (descriptor->detect && settings->providers.is_auto);
}

pp_status ppi_rails_select(const struct ppi_provider *provider,
                           const struct ppi_rail_config *config, struct ppi_devices *devices)
{
    if (provider->select_devices)
        return provider->select_devices(config, devices);
    const struct ppi_device_query query = {.kind = provider->device_kind,
                                           .others = config->other_hosts};
    return ppi_select_devices(config->settings, &query, devices);
}

/* Opens a rail on the device for every lane, or for none. `device` may be NULL. */
static pp_status open_on(struct opening *opening, const struct ppi_device *device)
{
    struct ppi_job *job = opening->job;
    struct ppi_rail *rails[PPI_MAX_LANES];
    if (opening->table->rail_count == PPI_MAX_NICS || job->rail_count == PPI_MAX_RAILS)
        return ppi_fail(PP_ERR_LIMIT, "a provider has at most %d rails",
                        opening->table->rail_count);
    opening->config.device = device;
    opening->config.numa_node =
        device && device->numa_node >= 0 ? ppi_numa_usable(device->numa_node) : job->numa_node;
    opening->config.heap = &job->heap;
    opening->config.log = &job->log;
    for (int lane = 0; lane < job->lane_count; lane++) {
        opening->config.lane = lane;
        pp_status status = ppi_rail_open(opening->provider, &opening->config, &rails[lane]);
        if (status != PP_OK) {
            while (lane-- > 0)
                rails[lane]->ops->destroy(rails[lane]);
            return status;
        }
    }
    ppi_job_add_rails(job, rails);
    opening->table->rail_count++;
    return PP_OK;
}

/* If one device cannot be opened, the job goes on with the others. */
static pp_status open_on_selected(struct opening *opening, struct ppi_devices *devices)
{
    const struct ppi_log *log = &opening->job->log;
    pp_status status = PP_OK;
    opening->config.device_count = devices->chosen;
    for (size_t i = 0; i < devices->chosen && status != PP_ERR_MEMORY; i++) {
        struct ppi_device *device = &devices->list[i];
        status = open_on(opening, device);
        device->is_missed = status != PP_OK;
        if (status != PP_OK)
            snprintf(device->left_out, sizeof device->left_out, "%s", pp_last_error());
    }
    if (opening->table->rail_count == 0 || status == PP_ERR_MEMORY)
        return status;
    for (size_t i = 0; i < devices->chosen; i++)
        if (devices->list[i].left_out[0] != '\0')
            ppi_log(log, PP_LOG_WARN, "%s is not used: %s", devices->list[i].name,
                    devices->list[i].left_out);
    return PP_OK;
}

static void explain_no_device(const struct ppi_devices *devices, const char *kind,
                              struct ppi_error *lack)
{
    ppi_error_set(lack, "it has no %s%s", devices->count > 0 ? "usable " : "", kind);
    for (size_t i = 0; i < devices->count; i++)
        ppi_error_set(lack, "%s%s%s: %s%s", lack->text, i == 0 ? " (" : "; ", devices->list[i].name,
                      devices->list[i].left_out, i + 1 == devices->count ? ")" : "");
}

static pp_status open_on_devices(struct opening *opening)
{
    const struct ppi_settings *settings = &opening->job->settings;
    const struct ppi_provider *provider = opening->provider;
    /* A job on one host has no reason to be open to the network. */
    if (provider->runs_on_loopback && opening->config.local_ranks == opening->config.size)
        return open_on(opening, NULL);
    struct ppi_devices devices;
    pp_status status = ppi_rails_select(provider, &opening->config, &devices);
    if (status != PP_OK)
        return status;
    if (provider->select_devices && devices.count == 0)
        return open_on(opening, NULL);
    opening->table->devices = devices.list;
    opening->table->device_count = devices.count;
    /* If no RDMA device is left, the warning about the fallback gives the reasons instead. */
    if (devices.chosen > 0 || !provider->is_rdma)
        ppi_selection_warn(&devices, opening->config.neighbours.on_host.index == 0,
                           &opening->job->log);
    if (devices.chosen > 0)
        return open_on_selected(opening, &devices);
    /* Ranks that seem to be on different hosts may still share loopback. */
    if (provider->runs_on_loopback && !settings->devices && !settings->target)
        return open_on(opening, NULL);
    explain_no_device(&devices,
                      provider->device_kind == PPI_INTERFACE ? "network interface" : "RDMA device",
                      &opening->table->lack);
    return PP_OK;
}

pp_status ppi_rails_open(struct ppi_job *job, int provider, const struct ppi_rail_config *config,
                         struct ppi_address_table *table)
{
    const struct ppi_provider_list *allowed = &job->settings.providers;
    struct opening opening = {job, ppi_provider_at(provider), *config, table};
    const bool is_rdma = ppi_rails_are_rdma(&job->settings, provider);
    *table = (struct ppi_address_table){
        .provider = provider, .reach = opening.provider->reach, .first_rail = job->rail_count};
    if (!ppi_provider_is_listed(allowed, provider))
        return PP_OK;
    if (is_rdma && allowed->is_auto && job->settings.disable_verbs) {
        ppi_error_set(&table->lack, "it has disable_verbs=on");
        return PP_OK;
    }
    const pp_status status =
        opening.provider->uses_devices ? open_on_devices(&opening) : open_on(&opening, NULL);
    if (status != PP_OK)
        ppi_error_set(&table->lack, "%s", pp_last_error());
    const bool can_fall_back = is_rdma && ppi_provider_is_listed(allowed, ppi_fallback_provider());
    return status == PP_ERR_PROVIDER && can_fall_back ? PP_OK : status;
}

void ppi_rails_free_table(struct ppi_address_table *table)
{
    ppi_packed_free(&table->entries);
    free(table->contact);
    free(table->devices);
}

int ppi_rails_node(const struct ppi_job *job)
{
    int node = -1;
    for (int i = 0; i < job->rail_count; i++) {
        const struct ppi_device *device = job->lanes[0]->rails[i]->device;
        if (!device || device->numa_node < 0)
            continue;
        if (node >= 0 && device->numa_node != node)
            return job->numa_node;
        node = device->numa_node;
    }
    return node >= 0 ? ppi_numa_usable(node) : job->numa_node;
}

/* A group may name a device by its name or by its PCI address. */
static unsigned group_of(const struct ppi_device *device, const char *affinity)
{
    const unsigned group = ppi_affinity_group_of(affinity, device->name);
    return group == 0 && *device->pci ? ppi_affinity_group_of(affinity, device->pci) : group;
}

void ppi_nic_describe(const struct ppi_device *device, const char *affinity, struct ppi_nic *nic)
{
    memcpy(nic->name, device->name, strnlen(device->name, sizeof nic->name - 1));
    nic->group = (uint8_t)group_of(device, affinity);
    nic->network = (uint8_t)device->network;
    nic->spread = (uint8_t)ppi_min(device->spread, PPI_MAX_LINKS);
    nic->subnet_count = (uint8_t)ppi_min(device->address_count, PPI_NIC_SUBNETS);
    for (size_t i = 0; i < nic->subnet_count; i++) {
        memcpy(nic->subnets[i].address, &device->addresses[i].ip, sizeof nic->subnets[i].address);
        nic->subnets[i].prefix = (uint8_t)device->addresses[i].prefix;
    }
}

size_t ppi_rails_longest_address(const struct ppi_job *job, const struct ppi_address_table *table)
{
    size_t longest = 0;
    for (int lane = 0; lane < job->lane_count; lane++)
        for (int i = 0; i < table->rail_count; i++)
            longest =
                ppi_max(longest, job->lanes[lane]->rails[table->first_rail + i]->address_size);
    return longest;
}

void ppi_rails_describe(const struct ppi_job *job, const struct ppi_address_table *table,
                        uint8_t *entry)
{
    const struct ppi_settings *settings = &job->settings;
    struct ppi_contact *contact = (struct ppi_contact *)entry;
    contact->nic_count = (uint8_t)table->rail_count;
    contact->is_fallback = ppi_provider_at(table->provider)->is_fallback && settings->tcp_fallback;
    contact->most_nics = ppi_target_pins_a_nic(settings)
                             ? PPI_MAX_PAIRS
                             : (uint8_t)ppi_min(settings->max_nics_per_buffer, PPI_MAX_PAIRS);
    for (int i = 0; i < table->rail_count; i++) {
        const struct ppi_device *device = job->lanes[0]->rails[table->first_rail + i]->device;
        if (device) {
            contact->affinity = (uint8_t)ppi_affinity_kind(settings->peer_affinity);
            ppi_nic_describe(device, settings->peer_affinity, &contact->nics[i]);
        }
        for (int lane = 0; lane < job->lane_count; lane++) {
            const struct ppi_rail *rail = job->lanes[lane]->rails[table->first_rail + i];
            memcpy(entry + ppi_address_table_address_offset(table, lane, i), rail->address,
                   rail->address_size);
            contact->links = (uint8_t)rail->links_per_pair;
        }
    }
}

/* A group may also name the devices of other hosts, so not every name needs to exist here. */
pp_status ppi_rails_check(const struct ppi_settings *settings)
{
    const char *affinity = settings->peer_affinity;
    pp_status status = ppi_affinity_check(affinity);
    if (status != PP_OK || ppi_affinity_kind(affinity) != PPI_PAIR_IN_GROUPS)
        return status;
    struct ppi_devices devices;
    status = ppi_devices_list(&devices);
    if (status != PP_OK)
        return status;
    bool is_here[1 + PPI_MAX_GROUPS] = {false};
    for (size_t i = 0; i < devices.count; i++)
        is_here[group_of(&devices.list[i], affinity)] = true;
    ppi_devices_free(&devices);
    for (unsigned group = 1; group <= ppi_affinity_group_count(affinity); group++)
        if (!is_here[group])
            return ppi_fail(PP_ERR_CONFIG,
                            "peer_affinity is '%.200s', but this host has no device of group %u; "
                            "ppinfo lists its devices",
                            affinity, group);
    return PP_OK;
}
