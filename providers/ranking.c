/* Leaves out the devices that are unwanted, broken or far away, and puts the rest in order. */
#include "providers/ranking.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The automatic target keeps far NICs until a rank has this many near ones. */
enum { ENOUGH_NEAR = 2 };

#define EACH_DEVICE(device, devices)                                                               \
    for (struct ppi_device *device = (devices)->list; device < (devices)->list + (devices)->count; \
         device++)

__attribute__((format(printf, 2, 3))) static void leave_out(struct ppi_device *device,
                                                            const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(device->left_out, sizeof device->left_out, format, arguments);
    va_end(arguments);
}

static bool is_chosen(const struct ppi_device *device)
{
    return !*device->left_out;
}

static bool is_loopback(const struct ppi_device *device)
{
    return device->address_count > 0 && ppi_ip_is_loopback(device->addresses[0].ip);
}

/* The item that asks for it, or NULL. */
static const struct ppi_wish *asker_of(const struct ppi_wishes *wishes,
                                       const struct ppi_device *device,
                                       const struct ppi_devices *all)
{
    for (const struct ppi_wish *wish = wishes->devices; wish < wishes->devices + wishes->count;
         wish++)
        if (!wish->excludes && ppi_wish_matches(wish, device, all))
            return wish;
    return NULL;
}

/* Returns the item that excludes it by a name of its own, or the one that took its last address. */
static const struct ppi_wish *exclude(const struct ppi_wishes *wishes, struct ppi_device *device,
                                      const struct ppi_devices *all)
{
    for (const struct ppi_wish *wish = wishes->devices; wish < wishes->devices + wishes->count;
         wish++) {
        if (!wish->excludes || !ppi_wish_matches(wish, device, all))
            continue;
        size_t kept = 0;
        for (size_t i = 0; i < device->address_count; i++)
            kept += !ppi_wish_covers(wish, &device->addresses[i]);
        if (kept == 0 || kept == device->address_count)
            return wish;
        kept = 0;
        for (size_t i = 0; i < device->address_count; i++)
            if (!ppi_wish_covers(wish, &device->addresses[i]))
                device->addresses[kept++] = device->addresses[i];
        device->address_count = kept;
    }
    return NULL;
}

/* A device that is asked for only by a subnet or a VLAN keeps only the addresses there. */
static void narrow(const struct ppi_wishes *wishes, struct ppi_device *device,
                   const struct ppi_devices *all)
{
    bool is_asked[PPI_DEVICE_ADDRESSES] = {false};
    for (const struct ppi_wish *wish = wishes->devices; wish < wishes->devices + wishes->count;
         wish++) {
        if (wish->excludes || !ppi_wish_matches(wish, device, all))
            continue;
        bool covers_some = false;
        for (size_t i = 0; i < device->address_count; i++)
            if (ppi_wish_covers(wish, &device->addresses[i]))
                is_asked[i] = covers_some = true;
        if (!covers_some)
            return;
    }
    size_t kept = 0;
    for (size_t i = 0; i < device->address_count; i++)
        if (is_asked[i])
            device->addresses[kept++] = device->addresses[i];
    device->address_count = kept;
}

bool ppi_pinned_nic_is_allowed(const struct ppi_wishes *wishes, const struct ppi_devices *all)
{
    EACH_DEVICE (device, all) {
        struct ppi_device copy = *device;
        if (ppi_wish_matches(&wishes->nic, device, all) && !exclude(wishes, &copy, all) &&
            (wishes->takes_all || asker_of(wishes, &copy, all)))
            return true;
    }
    return false;
}

static void check_health(struct ppi_device *device, bool is_named)
{
    if (device->state != PPI_PORT_UP) {
        leave_out(device, device->state == PPI_PORT_DOWN
                              ? "it is down"
                              : "its link is up, but no subnet manager has made it active");
        /* An interface with no address was never meant to be used. */
        device->is_missed = is_named || device->kind == PPI_RDMA_PORT ||
                            (device->address_count > 0 && !ppi_is_container_bridge(device->name));
    } else if (is_chosen(device) && device->address_count == 0) {
        if (*device->master)
            leave_out(device, "it is a member of %s", device->master);
        else if (device->kind == PPI_INTERFACE)
            leave_out(device, "it has no IP address");
        else if (*device->interface)
            leave_out(device, "its interface %s has no IP address", device->interface);
        else
            leave_out(device, "it has no IP interface; on InfiniBand, set up IPoIB");
        device->is_missed = is_named;
    } else {
        device->is_missed = is_named && !is_chosen(device);
    }
}

static void screen(const struct ppi_wishes *wishes, struct ppi_device *device,
                   const struct ppi_devices *all)
{
    const struct ppi_wish *excluder = exclude(wishes, device, all);
    const struct ppi_wish *asker = asker_of(wishes, device, all);
    bool is_pinned =
        wishes->target == PPI_TARGET_NIC && ppi_wish_matches(&wishes->nic, device, all);
    bool is_named = is_pinned || (asker && !strpbrk(asker->text, "*?["));
    device->is_named = is_named;
    device->preference = (unsigned)(asker ? (size_t)(asker - wishes->devices) : wishes->count);
    if (excluder) {
        leave_out(device, "`devices` has ^%s", excluder->text);
    } else if (!asker && !wishes->takes_all) {
        leave_out(device, "`devices` does not list it");
    } else if (is_loopback(device) && !is_named) {
        leave_out(device, "it reaches only this host");
    } else {
        if (!wishes->takes_all)
            narrow(wishes, device, all);
        check_health(device, is_named);
    }
}

static bool is_private(const struct ppi_device *device)
{
    return !device->is_named && ppi_is_container_bridge(device->interface);
}

static void leave_out_container_bridges(struct ppi_devices *devices)
{
    bool has_better = false;
    EACH_DEVICE (device, devices)
        has_better |= is_chosen(device) && !is_private(device);
    EACH_DEVICE (device, devices)
        if (has_better && is_chosen(device) && is_private(device))
            leave_out(device, "it is a bridge for this host's containers");
}

/* Under a bond that the card does not aggregate, each member's RDMA device shows the bond's
 * address, and the kernel binds that to the first. */
static void leave_out_twins(struct ppi_devices *devices)
{
    EACH_DEVICE (device, devices)
        for (const struct ppi_device *twin = devices->list; twin < device; twin++)
            if (is_chosen(device) && is_chosen(twin) &&
                strcmp(device->interface, twin->interface) == 0)
                leave_out(device, "its address on %s leads to %s", twin->interface, twin->name);
}

static unsigned distance_of(const struct ppi_standpoint *standpoint,
                            const struct ppi_device *device, const struct ppi_devices *all)
{
    const struct ppi_wishes *wishes = &standpoint->wishes;
    if (standpoint->place)
        return ppi_place_distance(standpoint->place,
                                  ppi_topology_device(standpoint->topology, device));
    int node = standpoint->node;
    if (wishes->target == PPI_TARGET_NIC) {
        if (ppi_wish_matches(&wishes->nic, device, all))
            return 0;
        const struct ppi_device *pinned = ppi_pinned_nic(wishes, all);
        node = pinned ? pinned->numa_node : -1;
    }
    /* A device of no known node is not known to be far. */
    return node < 0 || device->numa_node < 0 || device->numa_node == node ? 1 : 2;
}

static void keep_nearest(struct ppi_devices *devices)
{
    const struct ppi_device *nearest = NULL;
    EACH_DEVICE (device, devices)
        if (is_chosen(device) && (!nearest || device->distance < nearest->distance))
            nearest = device;
    EACH_DEVICE (device, devices) {
        if (!nearest || device->distance <= nearest->distance)
            continue;
        device->is_missed = false;
        if (is_chosen(device))
            leave_out(device, "%s is nearer to `target`", nearest->name);
    }
}

static bool shares_subnet(const struct ppi_device *a, const struct ppi_device *b)
{
    for (size_t i = 0; i < a->address_count; i++)
        if (ppi_subnet_has(&a->addresses[i], b->addresses[0].ip))
            return true;
    return false;
}

/* Nobody asked for this, so it must cost no peer and little speed: a NIC on another node goes only
 * if enough near ones are as fast, and on its network. */
static void leave_out_spare_far_ones(struct ppi_devices *devices, int node)
{
    EACH_DEVICE (far, devices) {
        if (!is_chosen(far) || far->is_named || far->numa_node < 0 || far->numa_node == node)
            continue;
        unsigned substitutes = 0;
        EACH_DEVICE (near, devices)
            substitutes += is_chosen(near) && near->numa_node == node &&
                           near->speed >= far->speed && shares_subnet(near, far);
        if (substitutes >= ENOUGH_NEAR)
            leave_out(far, "it is on NUMA node %d, and this rank is bound to node %d",
                      far->numa_node, node);
    }
}

static int compare(const void *first, const void *second)
{
    const struct ppi_device *a = first, *b = second;
    if (is_chosen(a) != is_chosen(b))
        return is_chosen(a) ? -1 : 1;
    if (is_chosen(a) && a->preference != b->preference)
        return a->preference < b->preference ? -1 : 1;
    /* Speed before distance, or a near management port would come before a far fabric. */
    if (is_chosen(a) && a->speed != b->speed)
        return a->speed > b->speed ? -1 : 1;
    if (is_chosen(a) && a->distance != b->distance)
        return a->distance < b->distance ? -1 : 1;
    return strverscmp(a->name, b->name);
}

void ppi_rank_devices(const struct ppi_standpoint *standpoint, enum ppi_device_kind kind,
                      struct ppi_devices *devices)
{
    EACH_DEVICE (device, devices)
        if (device->kind == kind) {
            device->distance = distance_of(standpoint, device, devices);
            screen(&standpoint->wishes, device, devices);
        }
    size_t kept = 0;
    EACH_DEVICE (device, devices)
        if (device->kind == kind)
            devices->list[kept++] = *device;
    devices->count = kept;

    leave_out_container_bridges(devices);
    leave_out_twins(devices);
    if (standpoint->wishes.target != PPI_TARGET_AUTO)
        keep_nearest(devices);
    else if (standpoint->node >= 0 && !standpoint->pairs_by_name)
        leave_out_spare_far_ones(devices, standpoint->node);

    if (devices->count > 0)
        qsort(devices->list, devices->count, sizeof *devices->list, compare);
    devices->chosen = 0;
    EACH_DEVICE (device, devices)
        devices->chosen += is_chosen(device);
}
