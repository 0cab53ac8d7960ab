/* Follows an interface down through its layers in sysfs, and reads the bonding driver's state. */
#include "system/bond.h"

#include <string.h>

#include "system/sysfs.h"

enum { MOST_LAYERS = 8 }; /* The kernel stacks no more interfaces than this. */

static struct ppi_bond_member read_member(const char *name)
{
    struct ppi_bond_member member;
    PPI_SET_NAME(member.name, name);
    member.is_up =
        strcmp(ppi_sysfs_read(PPI_SYS_NET "/%s/bonding_slave/mii_status", name).text, "up") == 0;
    /* Under 802.3ad, a member that the switch left out of the aggregate also shows as a backup. */
    member.is_active =
        member.is_up &&
        strcmp(ppi_sysfs_read(PPI_SYS_NET "/%s/bonding_slave/state", name).text, "active") == 0;
    return member;
}

static bool read_bond(const char *name, struct ppi_bond *bond)
{
    /* The file reads like "802.3ad 4". */
    struct ppi_sysfs_text mode = ppi_sysfs_read(PPI_SYS_NET "/%s/bonding/mode", name);
    if (!*mode.text)
        return false;
    mode.text[strcspn(mode.text, " ")] = '\0';
    PPI_SET_NAME(bond->mode, mode.text);

    struct ppi_sysfs_text members = ppi_sysfs_read(PPI_SYS_NET "/%s/bonding/slaves", name);
    char *rest;
    for (char *member = strtok_r(members.text, " ", &rest);
         member && bond->count < PPI_BOND_MEMBERS; member = strtok_r(NULL, " ", &rest))
        bond->members[bond->count++] = read_member(member);
    return true;
}

static unsigned spread_of(const struct ppi_bond *bond)
{
    unsigned active = 0;
    for (size_t i = 0; i < bond->count; i++)
        active += bond->members[i].is_active;
    /* A broadcast bond sends every packet on every port, so it has the bandwidth of one port. */
    return active == 0 || strcmp(bond->mode, "broadcast") == 0 ? 1 : active;
}

/* If the interface has exactly one lower interface, replaces `name` with the lower one's name. */
static bool descend(char name[IF_NAMESIZE])
{
    glob_t lower = ppi_sysfs_glob(PPI_SYS_NET "/%s/lower_*", name);
    bool has_one = lower.gl_pathc == 1;
    if (has_one)
        ppi_set_name(name, IF_NAMESIZE, basename(lower.gl_pathv[0]) + strlen("lower_"));
    globfree(&lower);
    return has_one;
}

void ppi_bond_describe(struct ppi_device *interface)
{
    struct ppi_bond *bond = &interface->bond;
    char name[IF_NAMESIZE];
    PPI_SET_NAME(name, interface->interface);
    for (int i = 0; i < MOST_LAYERS && !ppi_sysfs_locate(PPI_SYS_NET, name, interface); i++)
        if (!*bond->mode && read_bond(name, bond) && bond->count > 0)
            PPI_SET_NAME(name, bond->members[0].name);
        else if (!descend(name))
            break;
    interface->spread = spread_of(bond);
}
