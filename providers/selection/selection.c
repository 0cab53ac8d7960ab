/* Leaves out the devices that are unwanted, broken or far away, and puts the rest in order. */
#include "providers/selection/selection.h"

#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "providers/selection/filter.h"

/* The automatic target drops a far NIC only if the rank has this many near ones to replace it. */
enum { ENOUGH_NEAR = 2 };

/* A name alone never decides. A bridge is left out only if nothing suggests that it leads to other
 * hosts, while something does suggest that of another device. */
static void leave_out_container_bridges(struct ppi_devices *devices)
{
    bool has_uplink = false;
    PPI_EACH_DEVICE (device, devices)
        has_uplink |= ppi_is_chosen(device) && device->evidence > PPI_NO_EVIDENCE;
    PPI_EACH_DEVICE (device, devices)
        if (has_uplink && ppi_is_chosen(device) && device->evidence == PPI_NO_EVIDENCE &&
            !device->is_named && ppi_is_container_bridge(device->interface))
            ppi_leave_out(device, "it is a bridge for this host's containers");
}

/* Under a bond that the NIC does not aggregate in hardware, each member's RDMA device shows the
 * bond's address, and the kernel binds that address to the first of the devices. */
static void leave_out_duplicates(struct ppi_devices *devices)
{
    PPI_EACH_DEVICE (device, devices)
        for (const struct ppi_device *earlier = devices->list; earlier < device; earlier++)
            if (ppi_is_chosen(device) && ppi_is_chosen(earlier) && device->address_count > 0 &&
                strcmp(device->interface, earlier->interface) == 0)
                ppi_leave_out(device, "its address on %s leads to %s", earlier->interface,
                              earlier->name);
}

static unsigned distance_of(const struct ppi_selection_criteria *criteria,
                            const struct ppi_device *device, const struct ppi_devices *all)
{
    const struct ppi_device_spec *spec = &criteria->spec;
    if (criteria->point)
        return ppi_topology_distance(criteria->point,
                                     ppi_topology_device(criteria->topology, device));
    int node = criteria->node;
    if (spec->target == PPI_TARGET_NIC) {
        if (ppi_spec_item_matches(&spec->nic, device, all))
            return 0;
        const struct ppi_device *pinned = ppi_spec_item_find(&spec->nic, all);
        node = pinned ? pinned->numa_node : -1;
    }
    /* A device whose NUMA node is unknown counts as near. */
    return node < 0 || device->numa_node < 0 || device->numa_node == node ? 1 : 2;
}

static void keep_nearest(struct ppi_devices *devices)
{
    const struct ppi_device *nearest = NULL;
    PPI_EACH_DEVICE (device, devices)
        if (ppi_is_chosen(device) && (!nearest || device->distance < nearest->distance))
            nearest = device;
    PPI_EACH_DEVICE (device, devices) {
        if (!nearest || device->distance <= nearest->distance)
            continue;
        device->is_missed = false;
        if (ppi_is_chosen(device))
            ppi_leave_out(device, "%s is nearer to `target`", nearest->name);
    }
}

static bool shares_subnet(const struct ppi_device *a, const struct ppi_device *b)
{
    for (size_t i = 0; i < a->address_count; i++)
        if (ppi_subnet_has(&a->addresses[i], b->addresses[0].ip))
            return true;
    return false;
}

/* The user did not ask for this step, so it must lose no peer and little speed. A NIC on another
 * NUMA node is left out only if enough near NICs are as fast and on the same subnet. */
static void leave_out_redundant_far_nics(struct ppi_devices *devices, int node)
{
    PPI_EACH_DEVICE (far, devices) {
        if (!ppi_is_chosen(far) || far->is_named || far->numa_node < 0 || far->numa_node == node)
            continue;
        unsigned substitutes = 0;
        PPI_EACH_DEVICE (near, devices)
            substitutes += ppi_is_chosen(near) && near->numa_node == node &&
                           near->speed >= far->speed && shares_subnet(near, far);
        if (substitutes >= ENOUGH_NEAR)
            ppi_leave_out(far, "it is on NUMA node %d, and this rank is bound to node %d",
                          far->numa_node, node);
    }
}

static int compare_devices(const void *first, const void *second)
{
    const struct ppi_device *a = first, *b = second;
    if (ppi_is_chosen(a) != ppi_is_chosen(b))
        return ppi_is_chosen(a) ? -1 : 1;
    if (ppi_is_chosen(a) && a->preference != b->preference)
        return a->preference < b->preference ? -1 : 1;
    /* A virtual interface that leads only to this host's guests reports a high speed. */
    if (ppi_is_chosen(a) && (a->evidence == PPI_NO_EVIDENCE) != (b->evidence == PPI_NO_EVIDENCE))
        return a->evidence > b->evidence ? -1 : 1;
    /* Speed ranks above distance, or a near management port would come before a far fabric. */
    if (ppi_is_chosen(a) && a->speed != b->speed)
        return a->speed > b->speed ? -1 : 1;
    if (ppi_is_chosen(a) && a->distance != b->distance)
        return a->distance < b->distance ? -1 : 1;
    return strverscmp(a->name, b->name);
}

static void sort(struct ppi_devices *devices)
{
    if (devices->count > 0)
        qsort(devices->list, devices->count, sizeof *devices->list, compare_devices);
    devices->chosen = 0;
    PPI_EACH_DEVICE (device, devices)
        devices->chosen += ppi_is_chosen(device);
}

/* The list is sorted. The devices with the weakest evidence go, the last of them first. */
static void leave_out_surplus(struct ppi_devices *devices)
{
    size_t surplus = devices->chosen - PPI_MOST_SELECTED;
    for (enum ppi_evidence weakest = PPI_NO_EVIDENCE; surplus > 0; weakest++)
        for (size_t i = devices->chosen; i-- > 0 && surplus > 0;) {
            struct ppi_device *device = &devices->list[i];
            if (device->evidence != weakest)
                continue;
            ppi_leave_out(device, "a provider has at most %d rails", PPI_MOST_SELECTED);
            device->is_missed = device->is_named;
            surplus--;
        }
}

static void reverse(struct ppi_device *list, size_t count)
{
    for (size_t i = 0; i < count / 2; i++) {
        const struct ppi_device first = list[i];
        list[i] = list[count - 1 - i];
        list[count - 1 - i] = first;
    }
}

/* Rotates a run of equally good NICs, so that the ranks that share the run start at evenly spaced
 * NICs. */
static void rotate(struct ppi_device *run, size_t length, struct ppi_position position)
{
    const size_t first = position.count > 0 && position.count < length
                             ? position.index * length / position.count
                             : position.index % length;
    reverse(run, first);
    reverse(run + first, length - first);
    reverse(run, length);
}

/* Spreads a host's ranks over its fabric NICs, which are sorted. Any such NIC reaches every peer,
 * and a rail on each would cost every rank up to 32 endpoints. So a rank keeps only its share,
 * nearest first, but enough NICs for failover. */
static void take_share(const struct ppi_selection_criteria *criteria, struct ppi_devices *devices)
{
    const struct ppi_neighbours *neighbours = &criteria->neighbours;
    struct ppi_device *list = devices->list;
    for (size_t start = 0, end = 0; start < devices->chosen; start = end) {
        while (end < devices->chosen && list[end].preference == list[start].preference &&
               list[end].distance == list[start].distance && list[end].speed == list[start].speed)
            end++;
        rotate(list + start, end - start, start == 0 ? neighbours->on_node : neighbours->on_host);
    }
    bool is_users_choice = criteria->spec.target != PPI_TARGET_AUTO || criteria->pairs_by_name;
    for (size_t i = 0; i < devices->chosen; i++)
        is_users_choice |= list[i].is_named;
    const size_t ranks = ppi_max(neighbours->on_host.count, 1);
    const size_t share = ppi_max((devices->chosen + ranks - 1) / ranks, ENOUGH_NEAR);
    while (!is_users_choice && devices->chosen > share)
        ppi_leave_out(&list[--devices->chosen], "it is left to this host's other ranks");
}

void ppi_apply_selection(const struct ppi_selection_criteria *criteria, enum ppi_device_kind kind,
                         struct ppi_devices *devices)
{
    PPI_EACH_DEVICE (device, devices)
        if (device->kind == kind) {
            device->distance = distance_of(criteria, device, devices);
            ppi_filter_device(&criteria->spec, device, devices);
        }
    size_t kept = 0;
    PPI_EACH_DEVICE (device, devices)
        if (device->kind == kind)
            devices->list[kept++] = *device;
    devices->count = kept;

    leave_out_container_bridges(devices);
    leave_out_duplicates(devices);
    if (criteria->spec.target != PPI_TARGET_AUTO)
        keep_nearest(devices);
    else if (criteria->node >= 0 && !criteria->pairs_by_name)
        leave_out_redundant_far_nics(devices, criteria->node);

    sort(devices);
    if (devices->chosen > PPI_MOST_SELECTED) {
        leave_out_surplus(devices);
        sort(devices);
    }
    if (kind == PPI_FABRIC_NIC)
        take_share(criteria, devices);
}
