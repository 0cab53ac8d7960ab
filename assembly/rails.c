/* Opens a provider on each device that was chosen for it. */
#include "assembly/rails.h"

#include <stdio.h>

#include "providers/selection/devices.h"
#include "system/numa.h"

static pp_status (*const openers[PPI_PROVIDER_COUNT])(const struct ppi_rail_config *,
                                                      struct ppi_rail **) = {
    [PPI_SELF] = ppi_self_open,   [PPI_SHM] = ppi_shm_open, [PPI_OFI] = ppi_rdm_open,
    [PPI_VERBS] = ppi_verbs_open, [PPI_TCP] = ppi_tcp_open,
};

struct opening {
    struct ppi_job *job;
    enum ppi_provider_id provider;
    struct ppi_rail_config config;
    struct ppi_address_table *table;
    struct ppi_error *lack;
};

static void apply_settings(const struct opening *opening, struct ppi_rail *rail)
{
    const struct ppi_settings *settings = &opening->job->settings;
    rail->device = opening->config.device;
    /* The default suits a network. Within a host, far smaller stripes pay. */
    if (opening->provider > PPI_SHM ||
        ppi_settings_origin(settings, "min_stripe_size") != PPI_FROM_DEFAULT) {
        rail->min_stripe = settings->min_stripe_size;
        if (opening->provider <= PPI_SHM)
            rail->max_stripe = ppi_max(rail->max_stripe, 2 * rail->min_stripe);
    }
    if (opening->provider == PPI_TCP)
        rail->max_stripe = settings->max_chunk_size;
}

/* For all lanes or none. */
static pp_status open_on(struct opening *opening, const struct ppi_device *device)
{
    struct ppi_job *job = opening->job;
    struct ppi_rail *rails[PPI_MAX_LANES];
    opening->config.device = device;
    opening->config.numa_node =
        device && device->numa_node >= 0 ? ppi_numa_usable(device->numa_node) : job->numa_node;
    opening->config.heap = &job->heap;
    opening->config.log = &job->log;
    for (int lane = 0; lane < job->lane_count; lane++) {
        opening->config.lane = lane;
        pp_status status = openers[opening->provider](&opening->config, &rails[lane]);
        if (status != PP_OK) {
            while (lane-- > 0)
                rails[lane]->ops->destroy(rails[lane]);
            return status;
        }
        apply_settings(opening, rails[lane]);
    }
    ppi_job_add_rails(job, rails);
    opening->table->rail_count++;
    return PP_OK;
}

/* One device that cannot be opened costs the job only that device. */
static pp_status open_on_chosen(struct opening *opening, struct ppi_devices *devices)
{
    const struct ppi_log *log = &opening->job->log;
    pp_status status = PP_OK;
    opening->config.device_count = ppi_min(devices->chosen, PPI_MAX_NICS);
    for (size_t i = 0; i < devices->chosen && status != PP_ERR_MEMORY; i++) {
        struct ppi_device *device = &devices->list[i];
        status = opening->table->rail_count < PPI_MAX_NICS
                     ? open_on(opening, device)
                     : ppi_fail(PP_ERR_LIMIT, "a provider has at most %d rails", PPI_MAX_NICS);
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

static void explain_no_choice(const struct ppi_devices *devices, const char *kind,
                              struct ppi_error *lack)
{
    size_t used = (size_t)snprintf(lack->text, sizeof lack->text, "it has no %s%s",
                                   devices->count > 0 ? "usable " : "", kind);
    for (size_t i = 0; i < devices->count && used < sizeof lack->text; i++)
        used += (size_t)snprintf(lack->text + used, sizeof lack->text - used, "%s%s: %s%s",
                                 i == 0 ? " (" : "; ", devices->list[i].name,
                                 devices->list[i].left_out, i + 1 == devices->count ? ")" : "");
}

static pp_status open_on_devices(struct opening *opening)
{
    const struct ppi_settings *settings = &opening->job->settings;
    const bool is_tcp = opening->provider == PPI_TCP;
    struct ppi_devices devices;
    pp_status status =
        ppi_select_devices(settings, is_tcp ? PPI_INTERFACE : PPI_RDMA_PORT, &devices);
    if (status != PP_OK)
        return status;
    opening->table->devices = devices.list;
    opening->table->device_count = devices.count;
    /* With no RDMA device left, the warning about the fallback says all this. */
    if (devices.chosen > 0 || is_tcp)
        ppi_selection_warn(&devices, &opening->job->log);
    if (devices.chosen > 0)
        return open_on_chosen(opening, &devices);
    /* Ranks that seem to be on different hosts may still share loopback. */
    if (is_tcp && !settings->devices && !settings->target)
        return open_on(opening, NULL);
    explain_no_choice(&devices, is_tcp ? "network interface" : "RDMA device", opening->lack);
    return PP_OK;
}

static pp_status open_verbs(struct opening *opening)
{
    const struct ppi_settings *settings = &opening->job->settings;
    struct ppi_error *lack = opening->lack;
    if (settings->providers.is_auto && settings->disable_verbs) {
        snprintf(lack->text, sizeof lack->text, "it has disable_verbs=on");
        return PP_OK;
    }
    pp_status status = open_on_devices(opening);
    if (status != PP_ERR_PROVIDER || !(settings->providers.ids & 1U << PPI_TCP))
        return status;
    ppi_save_error(lack);
    return PP_OK;
}

pp_status ppi_rails_open(struct ppi_job *job, enum ppi_provider_id provider,
                         const struct ppi_rail_config *config, struct ppi_address_table *table,
                         struct ppi_error *lack)
{
    struct opening opening = {job, provider, *config, table, lack};
    *table = (struct ppi_address_table){.provider = provider, .first_rail = job->rail_count};
    if (!(job->settings.providers.ids & 1U << provider))
        return PP_OK;
    if (provider == PPI_VERBS)
        return open_verbs(&opening);
    /* A job on one host has no reason to be open to the network. */
    if (provider == PPI_TCP && config->neighbours < config->size)
        return open_on_devices(&opening);
    return open_on(&opening, NULL);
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

void ppi_nic_describe(const struct ppi_device *device, const char *affinity, struct ppi_nic *nic)
{
    memcpy(nic->name, device->name, strnlen(device->name, sizeof nic->name - 1));
    nic->group = (uint8_t)ppi_affinity_group_of(affinity, device->name);
    nic->spread = (uint8_t)ppi_min(device->spread, PPI_MAX_LINKS);
    nic->subnet_count = (uint8_t)ppi_min(device->address_count, PPI_NIC_SUBNETS);
    for (size_t i = 0; i < nic->subnet_count; i++) {
        memcpy(nic->subnets[i].address, &device->addresses[i].ip, sizeof nic->subnets[i].address);
        nic->subnets[i].prefix = (uint8_t)device->addresses[i].prefix;
    }
}

void ppi_rails_describe(const struct ppi_job *job, enum ppi_provider_id provider,
                        const struct ppi_address_table *table, uint8_t *entry)
{
    const struct ppi_settings *settings = &job->settings;
    struct ppi_contact *contact = (struct ppi_contact *)entry;
    contact->nic_count = (uint8_t)table->rail_count;
    contact->links =
        (uint8_t)(provider == PPI_TCP ? settings->tcp_streams : settings->qps_per_peer);
    contact->is_fallback = provider == PPI_TCP && settings->tcp_fallback;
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
        }
    }
}

/* A group may also name the devices of other hosts, so not every name need be here. */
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
        is_here[ppi_affinity_group_of(affinity, devices.list[i].name)] = true;
    ppi_devices_free(&devices);
    for (unsigned group = 1; group <= ppi_affinity_group_count(affinity); group++)
        if (!is_here[group])
            return ppi_fail(PP_ERR_CONFIG,
                            "peer_affinity is '%.200s', but this host has no device of group %u; "
                            "ppinfo lists its devices",
                            affinity, group);
    return PP_OK;
}
