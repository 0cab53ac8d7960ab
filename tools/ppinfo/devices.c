/* Prints the host's network interfaces and RDMA ports. */
#include "devices.h"

#include "table.h"

static const char *const kind_names[] = {
    [PPI_INTERFACE] = "net", [PPI_RDMA_PORT] = "rdma", [PPI_FABRIC_NIC] = "fabric"};
static const char *const state_names[] = {
    [PPI_PORT_DOWN] = "down", [PPI_PORT_NOT_READY] = "not-ready", [PPI_PORT_UP] = "up"};

static const char *state_of(const struct ppi_bond_member *member)
{
    return member->is_active ? "active" : member->is_up ? "backup" : "down";
}

static void add_details(struct table *table, const struct ppi_device *device)
{
    table_add(table, "%s", device->address_count > 0 ? "" : "no address");
    for (size_t i = 0; i < device->address_count; i++)
        table_extend(table, "%s%s", i > 0 ? " " : "", ppi_subnet_text(&device->addresses[i]).text);
    if (device->kind != PPI_INTERFACE && *device->interface)
        table_extend(table, " on %s", device->interface);
    if (*device->master)
        table_extend(table, "; member of %s", device->master);
    if (*device->bond.mode)
        table_extend(table, "; %s bond of%s", device->bond.mode,
                     device->bond.count > 0 ? "" : " nothing");
    for (size_t i = 0; i < device->bond.count; i++)
        table_extend(table, "%s %s (%s)", i > 0 ? "," : "", device->bond.members[i].name,
                     state_of(&device->bond.members[i]));
    if (device->bond.count > 0 || device->spread > 1)
        table_extend(table, "; spreads over %u port%s", device->spread,
                     device->spread > 1 ? "s" : "");
    if (device->has_odp)
        table_extend(table, "; on-demand paging");
}

void print_devices(const struct ppi_devices *devices)
{
    struct table table = table_with_headings("DEVICE KIND STATE SPEED NUMA PCI DETAILS");
    for (size_t i = 0; i < devices->count; i++) {
        const struct ppi_device *device = &devices->list[i];
        table_add(&table, "%s", device->name);
        table_add(&table, "%s", kind_names[device->kind]);
        table_add(&table, "%s", state_names[device->state]);
        table_add(&table, device->speed > 0 ? "%g Gbit/s" : "-", (double)device->speed / 1000);
        table_add(&table, device->numa_node >= 0 ? "%d" : "-", device->numa_node);
        table_add(&table, "%s", device->pci);
        add_details(&table, device);
    }
    table_print(&table);
}

void write_addresses(const struct ppi_device *device, struct json *json)
{
    json_open(json, "addresses", '[');
    for (size_t i = 0; i < device->address_count; i++)
        json_text(json, NULL, ppi_subnet_text(&device->addresses[i]).text);
    json_close(json, ']');
}

static void write_bond(const struct ppi_bond *bond, struct json *json)
{
    if (!*bond->mode) {
        json_text(json, "bond", NULL);
        return;
    }
    json_open(json, "bond", '{');
    json_text(json, "mode", bond->mode);
    json_open(json, "members", '[');
    for (size_t i = 0; i < bond->count; i++) {
        json_open(json, NULL, '{');
        json_text(json, "name", bond->members[i].name);
        json_text(json, "state", state_of(&bond->members[i]));
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
}

void write_devices(const struct ppi_devices *devices, struct json *json)
{
    json_open(json, "devices", '[');
    for (size_t i = 0; i < devices->count; i++) {
        const struct ppi_device *device = &devices->list[i];
        json_open(json, NULL, '{');
        json_text(json, "name", device->name);
        json_text(json, "kind", kind_names[device->kind]);
        json_text(json, "state", state_names[device->state]);
        json_number(json, "speed_mbit", device->speed > 0 ? (int64_t)device->speed : -1);
        json_number(json, "numa_node", device->numa_node);
        json_text(json, "pci", device->pci);
        json_text(json, "interface", device->interface);
        write_addresses(device, json);
        json_text(json, "member_of", device->master);
        write_bond(&device->bond, json);
        json_number(json, "spread", device->spread);
        json_bool(json, "on_demand_paging", device->has_odp);
        json_close(json, '}');
    }
    json_close(json, ']');
}
