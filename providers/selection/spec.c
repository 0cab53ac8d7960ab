/* Parses the settings `devices` and `target`, and matches their items with devices. */
#include "providers/selection/spec.h"

#include <assert.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/units.h"

#define BLANKS " \t"

enum { V4_BITS = 32, IP_BITS = 128, MOST_TARGETS = 1 << 16 };

/* An address with no prefix length is a subnet of one address. */
static bool parse_subnet(const char *text, struct ppi_interface *subnet)
{
    char address[PPI_DEVICE_NAME_SIZE];
    size_t length = strcspn(text, "/");
    snprintf(address, sizeof address, "%.*s", (int)length, text);
    if (!ppi_ip_parse(address, &subnet->ip))
        return false;
    uint64_t width = strchr(address, ':') ? IP_BITS : V4_BITS, bits = width;
    if (text[length] && (!ppi_parse_count(text + length + 1, &bits) || bits > width))
        return false;
    subnet->prefix = (unsigned)(IP_BITS - width + bits);
    return true;
}

static size_t trim(const char **text, size_t length)
{
    for (; length > 0 && strchr(BLANKS, **text); length--)
        ++*text;
    while (length > 0 && strchr(BLANKS, (*text)[length - 1]))
        length--;
    return length;
}

/* Returns NULL on success, or else what is wrong with the item. */
static const char *parse_item(const char *text, size_t length, struct ppi_spec_item *item)
{
    length = trim(&text, length);
    *item = (struct ppi_spec_item){.excludes = length > 0 && *text == '^'};
    text += item->excludes;
    length = trim(&text, length - item->excludes);
    if (length == 0)
        return "a name is missing";
    if (length >= sizeof item->text)
        return "a name is too long";
    memcpy(item->text, text, length);
    if (strpbrk(item->text, BLANKS ";|"))
        return "only commas may separate names";
    if (strchr(item->text, '^'))
        return "one ^ may stand in front of a name, and nowhere else";
    item->is_subnet = parse_subnet(item->text, &item->subnet);
    if (!item->is_subnet &&
        (strchr(item->text, '/') || strspn(item->text, "0123456789.") == length))
        return "a subnet is not valid";
    return NULL;
}

static bool means_default(const char *text)
{
    return strcasecmp(text, "auto") == 0 || strcasecmp(text, "automatic") == 0;
}

static const char *parse_devices(const char *text, struct ppi_device_spec *spec)
{
    bool says_all = false, asks_for_some = false;
    do {
        if (spec->count == PPI_MAX_SPEC_ITEMS)
            return "it has over 64 items";
        struct ppi_spec_item *item = &spec->items[spec->count];
        size_t length = strcspn(text, ",");
        const char *problem = parse_item(text, length, item);
        if (problem)
            return problem;
        text += length;
        if (means_default(item->text) || strcasecmp(item->text, "all") == 0) {
            if (item->excludes)
                return "that excludes everything";
            says_all = true;
        } else {
            asks_for_some |= !item->excludes;
            spec->count++;
        }
    } while (*text++ == ',');
    spec->takes_all = says_all || !asks_for_some;
    return NULL;
}

static bool parse_target(const char *text, struct ppi_device_spec *spec)
{
    static const char *const prefixes[] = {
        [PPI_TARGET_CPU] = "cpu:", [PPI_TARGET_GPU] = "gpu:", [PPI_TARGET_NIC] = "nic:"};
    for (enum ppi_target_kind kind = PPI_TARGET_CPU; kind <= PPI_TARGET_NIC; kind++) {
        size_t length = strlen(prefixes[kind]);
        if (strncasecmp(text, prefixes[kind], length) != 0)
            continue;
        text += length;
        spec->target = kind;
        if (kind == PPI_TARGET_NIC)
            return !parse_item(text, strlen(text), &spec->nic) && !spec->nic.is_subnet &&
                   !strpbrk(text, "^,*?[");
        uint64_t number;
        if (!ppi_parse_count(text + strspn(text, BLANKS), &number) || number >= MOST_TARGETS)
            return false;
        spec->number = (unsigned)number;
        return true;
    }
    return means_default(text);
}

pp_status ppi_device_spec_parse(const char *devices, const char *target,
                                struct ppi_device_spec *spec)
{
    *spec = (struct ppi_device_spec){.takes_all = true};
    const char *problem = devices ? parse_devices(devices, spec) : NULL;
    if (problem)
        return ppi_fail(PP_ERR_CONFIG,
                        "devices is '%.200s', but %s; it takes interfaces, RDMA devices and "
                        "subnets, as in eth0,mlx5_0,10.1.0.0/16,^eth2",
                        devices, problem);
    if (target && !parse_target(target, spec))
        return ppi_fail(PP_ERR_CONFIG,
                        "target is '%.200s', but must be auto, or one of cpu:NUMA, gpu:ORDINAL "
                        "and nic:NAME, as in cpu:0, gpu:3 or nic:mlx5_0",
                        target);
    return PP_OK;
}

static bool is_called(const struct ppi_spec_item *item, const char *name)
{
    return *name && (strcmp(item->text, name) == 0 || fnmatch(item->text, name, 0) == 0);
}

/* "mlx5_0" names all of a device's ports. "mlx5_0:1" names one port, even if there is no other. */
static bool names_port(const struct ppi_spec_item *item, const struct ppi_device *port)
{
    char numbered[PPI_DEVICE_NAME_SIZE + sizeof ":4294967295"];
    snprintf(numbered, sizeof numbered, "%s:%u", port->domain, port->port);
    return is_called(item, port->domain) || (strchr(item->text, ':') && is_called(item, numbered));
}

static bool is_on(const struct ppi_device *port, const char *interface)
{
    bool has_address_there = false;
    for (size_t i = 0; i < port->address_count; i++)
        has_address_there |= strcmp(port->addresses[i].name, interface) == 0;
    return has_address_there || strcmp(port->interface, interface) == 0;
}

bool ppi_spec_item_matches(const struct ppi_spec_item *item, const struct ppi_device *device,
                           const struct ppi_devices *all)
{
    if (ppi_spec_item_covers(item, device))
        return true;
    if (item->is_subnet)
        return false;
    if (is_called(item, device->interface) || is_called(item, device->pci))
        return true;
    if (device->kind != PPI_INTERFACE)
        return names_port(item, device);
    for (size_t i = 0; i < all->count && !item->excludes; i++) {
        const struct ppi_device *port = &all->list[i];
        if (port->kind != PPI_INTERFACE && is_on(port, device->name) && names_port(item, port))
            return true;
    }
    return false;
}

uint32_t ppi_spec_item_covers(const struct ppi_spec_item *item, const struct ppi_device *device)
{
    static_assert(PPI_DEVICE_ADDRESSES < 32, "a mask has a bit for each address");
    uint32_t mask = 0;
    for (size_t i = 0; i < device->address_count; i++)
        if (item->is_subnet ? ppi_subnet_has(&item->subnet, device->addresses[i].ip)
                            : is_called(item, device->addresses[i].name))
            mask |= 1U << i;
    return mask;
}

const struct ppi_device *ppi_spec_item_find(const struct ppi_spec_item *item,
                                            const struct ppi_devices *all)
{
    PPI_EACH_DEVICE (device, all)
        if (ppi_spec_item_matches(item, device, all))
            return device;
    return NULL;
}
