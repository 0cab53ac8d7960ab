/* Judges one device by itself: whether the spec allows it, and whether it can work. */
#include "providers/selection/filter.h"

#include <string.h>

/* Keeps only the addresses in `mask`, unless that would leave none. Returns false in that case. */
static bool keep_addresses(struct ppi_device *device, uint32_t mask)
{
    size_t kept = 0;
    for (size_t i = 0; i < device->address_count; i++)
        if (mask & 1U << i)
            device->addresses[kept++] = device->addresses[i];
    if (kept > 0)
        device->address_count = kept;
    return kept > 0;
}

/* Whether the device has an address that other hosts could reach, or has no address at all. A
 * routed host may keep its public address on lo, and the loopback addresses are then dropped. */
static bool reaches_other_hosts(struct ppi_device *device)
{
    uint32_t mask = 0;
    for (size_t i = 0; i < device->address_count; i++)
        mask |= (uint32_t)!ppi_ip_is_loopback(device->addresses[i].ip) << i;
    return device->address_count == 0 || keep_addresses(device, mask);
}

/* Returns the first item that includes the device, or NULL. */
static const struct ppi_spec_item *including_item(const struct ppi_device_spec *spec,
                                                  const struct ppi_device *device,
                                                  const struct ppi_devices *all)
{
    for (const struct ppi_spec_item *item = spec->items; item < spec->items + spec->count; item++)
        if (!item->excludes && ppi_spec_item_matches(item, device, all))
            return item;
    return NULL;
}

/* Drops the addresses that the spec excludes. Returns the item that excludes the whole device, by
 * name or by covering all of its addresses, or NULL if no item does. */
static const struct ppi_spec_item *exclude(const struct ppi_device_spec *spec,
                                           struct ppi_device *device, const struct ppi_devices *all)
{
    for (const struct ppi_spec_item *item = spec->items; item < spec->items + spec->count; item++) {
        if (!item->excludes || !ppi_spec_item_matches(item, device, all))
            continue;
        const uint32_t covered = ppi_spec_item_covers(item, device);
        if (!covered || !keep_addresses(device, ~covered))
            return item;
    }
    return NULL;
}

/* A device that is included only by a subnet or a VLAN keeps only the addresses in those. */
static void narrow(const struct ppi_device_spec *spec, struct ppi_device *device,
                   const struct ppi_devices *all)
{
    uint32_t included = 0;
    for (const struct ppi_spec_item *item = spec->items; item < spec->items + spec->count; item++) {
        if (item->excludes || !ppi_spec_item_matches(item, device, all))
            continue;
        const uint32_t covered = ppi_spec_item_covers(item, device);
        if (!covered)
            return;
        included |= covered;
    }
    keep_addresses(device, included);
}

bool ppi_pinned_nic_is_allowed(const struct ppi_device_spec *spec, const struct ppi_devices *all)
{
    PPI_EACH_DEVICE (device, all) {
        struct ppi_device copy = *device;
        if (ppi_spec_item_matches(&spec->nic, device, all) && !exclude(spec, &copy, all) &&
            (spec->takes_all || including_item(spec, &copy, all)))
            return true;
    }
    return false;
}

static bool lacks_address(const struct ppi_device *device)
{
    return device->address_count == 0 && device->kind != PPI_FABRIC_NIC &&
           !ppi_is_addressed_by_gid(device);
}

static void check_health(struct ppi_device *device, bool is_named, const struct ppi_devices *all)
{
    if (device->state != PPI_PORT_UP) {
        ppi_leave_out(device, device->state == PPI_PORT_DOWN
                                  ? "it is down"
                                  : "its link is up, but no subnet manager has made it active");
        /* An interface with no address was never meant to be used, so it deserves no warning. */
        device->is_missed = is_named || device->kind != PPI_INTERFACE ||
                            (device->address_count > 0 && !ppi_is_container_bridge(device->name));
    } else if (ppi_is_chosen(device) && lacks_address(device)) {
        if (*device->master)
            ppi_leave_out(device, "it is a member of %s", device->master);
        else if (device->kind == PPI_INTERFACE)
            ppi_leave_out(device, "it has no IP address");
        else if (device->network == PPI_NETWORK_INFINIBAND)
            ppi_leave_out(device, "it has neither a GID nor an IP address; give the port a GUID");
        else if (*device->interface)
            ppi_leave_out(device, "its interface %s has no IP address, which RoCE needs",
                          device->interface);
        else
            ppi_leave_out(device,
                          "RoCE needs its interface, which is not in this network namespace");
        /* The RDMA device of a bond's member is idle by design. */
        const struct ppi_device *interface =
            ppi_devices_find(all, PPI_INTERFACE, device->interface);
        device->is_missed =
            is_named || (device->kind == PPI_RDMA_PORT && interface && !*interface->master);
    } else {
        device->is_missed = (is_named || device->kind == PPI_FABRIC_NIC) && !ppi_is_chosen(device);
    }
}

void ppi_filter_device(const struct ppi_device_spec *spec, struct ppi_device *device,
                       const struct ppi_devices *all)
{
    const struct ppi_spec_item *excluder = exclude(spec, device, all);
    const struct ppi_spec_item *includer = including_item(spec, device, all);
    bool is_pinned =
        spec->target == PPI_TARGET_NIC && ppi_spec_item_matches(&spec->nic, device, all);
    bool is_named = is_pinned || (includer && !strpbrk(includer->text, "*?["));
    device->is_named = is_named;
    device->preference = (unsigned)(includer ? (size_t)(includer - spec->items) : spec->count);
    if (excluder) {
        ppi_leave_out(device, "`devices` has ^%s", excluder->text);
    } else if (!includer && !spec->takes_all) {
        ppi_leave_out(device, "`devices` does not list it");
    } else if (!reaches_other_hosts(device) && !is_named) {
        ppi_leave_out(device, "it reaches only this host");
    } else {
        if (!spec->takes_all)
            narrow(spec, device, all);
        check_health(device, is_named, all);
    }
}
