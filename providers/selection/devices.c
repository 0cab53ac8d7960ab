/* Checks the device spec against this host, and gathers what the selection needs to know. */
#include "providers/selection/devices.h"

#include "base/bytes.h"
#include "base/line.h"
#include "base/settings/affinity.h"
#include "providers/selection/filter.h"
#include "providers/selection/selection.h"
#include "system/locality.h"
#include "system/numa.h"
#include "system/rdma.h"

/* Lists the devices for an error message. Devices with an address come first, in case the text has
 * no room for all. */
static struct ppi_line devices_text(const struct ppi_devices *devices)
{
    struct ppi_line out = {0};
    PPI_EACH_DEVICE (device, devices)
        if (device->address_count > 0)
            ppi_line_add(&out, "%s%s (%s)", out.length ? ", " : "", device->name,
                         ppi_subnet_text(device->addresses).text);
    PPI_EACH_DEVICE (device, devices)
        if (device->address_count == 0)
            ppi_line_add(&out, "%s%s", out.length ? ", " : "", device->name);
    return out;
}

static pp_status require_match(const struct ppi_spec_item *item, const char *setting,
                               const struct ppi_devices *all)
{
    if (ppi_spec_item_find(item, all))
        return PP_OK;
    return ppi_fail(PP_ERR_CONFIG, "%s asks for '%s', but %s has no %s; it has %s", setting,
                    item->text, ppi_host_name().text,
                    item->is_subnet ? "address there" : "such interface or RDMA device",
                    devices_text(all).text);
}

/* Fails if the spec includes something that this host lacks. Excluding such a device is allowed, so
 * that one setting can serve different hosts. */
static pp_status require_named(const struct ppi_device_spec *spec, const struct ppi_devices *all)
{
    pp_status status = PP_OK;
    for (size_t i = 0; i < spec->count && status == PP_OK; i++)
        if (!spec->items[i].excludes)
            status = require_match(&spec->items[i], "devices", all);
    if (status != PP_OK || spec->target != PPI_TARGET_NIC)
        return status;
    status = require_match(&spec->nic, "target", all);
    if (status == PP_OK && !ppi_pinned_nic_is_allowed(spec, all))
        return ppi_fail(PP_ERR_CONFIG, "target is nic:%s, but devices leaves that out",
                        spec->nic.text);
    return status;
}

static pp_status find_target(struct ppi_selection_criteria *criteria)
{
    pp_status status = ppi_topology_load(&criteria->topology);
    if (status != PP_OK)
        return status;
    const struct ppi_topology *topology = criteria->topology;
    const unsigned number = criteria->spec.number;
    const bool is_gpu = criteria->spec.target == PPI_TARGET_GPU;
    criteria->point = (is_gpu ? ppi_topology_gpu : ppi_topology_node)(topology, number);
    if (criteria->point)
        return PP_OK;

    const char *prefix = is_gpu ? "gpu" : "cpu", *what = is_gpu ? "GPU" : "NUMA node";
    unsigned limit = (is_gpu ? ppi_topology_gpu_count : ppi_topology_node_limit)(topology);
    if (limit == 0)
        return ppi_fail(PP_ERR_CONFIG, "target is %s:%u, but %s has no %s", prefix, number,
                        ppi_host_name().text, what);
    return ppi_fail(PP_ERR_CONFIG, "target is %s:%u, but %s has no such %s; its last is %s:%u",
                    prefix, number, ppi_host_name().text, what, prefix, limit - 1);
}

/* The caller frees the topology and the devices, also after a failure. */
static pp_status gather_criteria(const struct ppi_settings *settings,
                                 struct ppi_selection_criteria *criteria, struct ppi_devices *all)
{
    *criteria = (struct ppi_selection_criteria){
        .node = ppi_numa_node_here(),
        .pairs_by_name = ppi_affinity_kind(settings->peer_affinity) != PPI_PAIR_ANY};
    *all = (struct ppi_devices){0};
    const struct ppi_device_spec *spec = &criteria->spec;
    pp_status status = ppi_device_spec_parse(settings->devices, settings->target, &criteria->spec);
    if (status == PP_OK)
        status = ppi_devices_list(all);
    if (status == PP_OK)
        status = require_named(spec, all);
    if (status == PP_OK && (spec->target == PPI_TARGET_CPU || spec->target == PPI_TARGET_GPU))
        status = find_target(criteria);
    return status;
}

static int node_of_target(const struct ppi_selection_criteria *criteria,
                          const struct ppi_devices *all)
{
    switch (criteria->spec.target) {
    case PPI_TARGET_CPU:
        return (int)criteria->spec.number;
    case PPI_TARGET_GPU:
        return ppi_topology_node_of(criteria->point);
    case PPI_TARGET_NIC:
        return ppi_spec_item_find(&criteria->spec.nic, all)->numa_node;
    case PPI_TARGET_AUTO:
        break;
    }
    return -1;
}

pp_status ppi_selection_check(const struct ppi_settings *settings, int *node)
{
    pp_status status = PP_OK;
    *node = -1;
    if (settings->devices || settings->target) {
        struct ppi_selection_criteria criteria;
        struct ppi_devices all;
        status = gather_criteria(settings, &criteria, &all);
        if (status == PP_OK)
            *node = node_of_target(&criteria, &all);
        ppi_topology_free(criteria.topology);
        ppi_devices_free(&all);
    }
    *node = ppi_numa_usable(*node >= 0 ? *node : ppi_numa_node_here());
    return status;
}

pp_status ppi_select_devices(const struct ppi_settings *settings,
                             const struct ppi_device_query *query, struct ppi_devices *devices)
{
    const enum ppi_device_kind kind = query->kind;
    *devices = (struct ppi_devices){0};
    if (kind == PPI_RDMA_PORT && !ppi_host_has_rdma())
        return PP_OK;
    struct ppi_selection_criteria criteria;
    pp_status status = gather_criteria(settings, &criteria, devices);
    if (status == PP_OK && kind == PPI_RDMA_PORT)
        ppi_rdma_core_query(devices);
    criteria.neighbours = query->neighbours;
    PPI_EACH_DEVICE (device, devices) {
        if (ppi_is_addressed_by_gid(device))
            device->evidence = PPI_LEADS_OUT;
        for (size_t i = 0; i < device->address_count; i++)
            device->evidence = (enum ppi_evidence)ppi_max(
                device->evidence, ppi_evidence_for(&device->addresses[i], query->others));
        if (query->screen && device->kind == kind && ppi_is_chosen(device))
            query->screen(device, query->user);
    }
    if (status == PP_OK)
        ppi_apply_selection(&criteria, kind, devices);
    else
        ppi_devices_free(devices);
    ppi_topology_free(criteria.topology);
    return status;
}

void ppi_selection_warn(const struct ppi_devices *devices, bool is_first_on_host,
                        const struct ppi_log *log)
{
    for (size_t i = 0; i < devices->count; i++) {
        const struct ppi_device *device = &devices->list[i];
        if (device->is_missed &&
            (is_first_on_host || device->is_named || device->state != PPI_PORT_UP))
            ppi_log(log, PP_LOG_WARN,
                    "%s of %s is not used, because %s; if that is meant, add ^%s to PP_DEVICES",
                    device->name, ppi_host_name().text, device->left_out, device->name);
        else if (!ppi_is_chosen(device))
            ppi_log(log, PP_LOG_INFO, "%s is not used, because %s", device->name, device->left_out);
        for (size_t j = 0; i < devices->chosen && j < device->bond.count; j++)
            if (!device->bond.members[j].is_up)
                ppi_log(log, PP_LOG_WARN, "%s of %s works without its member %s, which is down",
                        device->name, ppi_host_name().text, device->bond.members[j].name);
    }
}

bool ppi_target_pins_a_nic(const struct ppi_settings *settings)
{
    struct ppi_device_spec spec;
    return ppi_device_spec_parse(NULL, settings->target, &spec) == PP_OK &&
           spec.target == PPI_TARGET_NIC;
}
