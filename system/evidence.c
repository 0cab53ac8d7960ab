/* Gathers the evidence for an address from the routing tables, sysfs and other hosts' addresses. */
#include "system/evidence.h"

#include <string.h>

#include "system/routing.h"
#include "system/sysfs.h"

void ppi_other_hosts_add(struct ppi_other_hosts *others, struct ppi_ip ip, bool has_worked)
{
    if (others->count == sizeof others->addresses / sizeof *others->addresses)
        return;
    others->addresses[others->count].ip = ip;
    others->addresses[others->count++].route = has_worked ? ppi_interface_towards(ip, NULL) : 0;
}

/* Only a default route covers an address that is reserved for documentation. No packet is sent. */
static bool has_default_route(unsigned index, struct ppi_ip ip)
{
    struct ppi_ip anywhere;
    ppi_ip_parse(ppi_ip_is_v4(ip) ? "198.51.100.1" : "2001:db8::1", &anywhere);
    return ppi_interface_towards(anywhere, NULL) == index;
}

/* It looks as far down as a bridge on a VLAN on a bond. */
static bool rests_on_hardware(const char *name)
{
    glob_t found = ppi_sysfs_glob(
        PPI_SYS_NET "/%s/{,lower_*/,lower_*/lower_*/,lower_*/lower_*/lower_*/}device", name);
    const bool has_device = found.gl_pathc > 0;
    globfree(&found);
    return has_device;
}

enum ppi_evidence ppi_evidence_for(const struct ppi_interface *address,
                                   const struct ppi_other_hosts *others)
{
    const unsigned index = if_nametoindex(address->name);
    bool shares_subnet = false;
    for (size_t i = 0; others && i < others->count; i++) {
        const struct ppi_ip theirs = others->addresses[i].ip;
        if (index != 0 && others->addresses[i].route == index)
            return PPI_HAS_CONNECTED;
        /* Every host may have the same docker0, which connects none of them. */
        shares_subnet |= ppi_subnet_has(address, theirs) && !ppi_ip_equal(address->ip, theirs);
    }
    if (shares_subnet)
        return PPI_SHARES_SUBNET;
    const bool leads_out =
        (index != 0 && has_default_route(index, address->ip)) || rests_on_hardware(address->name);
    return leads_out ? PPI_LEADS_OUT : PPI_NO_EVIDENCE;
}

/* An insertion sort, in which `ends[e]` counts the sorted addresses with evidence `e` or more. */
void ppi_sort_by_evidence(struct ppi_interfaces *interfaces, const struct ppi_other_hosts *others)
{
    size_t ends[PPI_HAS_CONNECTED + 1] = {0};
    for (size_t i = 0; i < interfaces->count; i++) {
        const struct ppi_interface address = interfaces->list[i];
        const enum ppi_evidence evidence = ppi_evidence_for(&address, others);
        struct ppi_interface *place = &interfaces->list[ends[evidence]];
        memmove(place + 1, place, (i - ends[evidence]) * sizeof *place);
        *place = address;
        for (size_t weaker = 0; weaker <= evidence; weaker++)
            ends[weaker]++;
    }
}
