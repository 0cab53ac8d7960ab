/* Which devices this rank uses, by the settings `devices` and `target`. */
#ifndef PPI_SELECTION_DEVICES_H
#define PPI_SELECTION_DEVICES_H

#include "base/settings/settings.h"
#include "system/devices.h"

/* For pp_open: refuses bad syntax, and names of what this host lacks. Gives the NUMA node for the
 * lanes' memory, or -1 to leave that to the system. */
pp_status ppi_selection_check(const struct ppi_settings *settings, int *node);

/* Every device of one kind: the chosen ones first, best first, and then those left out, each with
 * its reason. None may be chosen; loopback is only if `devices` names it. A chosen device keeps
 * only the addresses that `devices` allows, and has at least one. Free them with ppi_devices_free,
 * unless it fails. */
pp_status ppi_select_devices(const struct ppi_settings *settings, enum ppi_device_kind kind,
                             struct ppi_devices *devices);

/* One warning for each port that would have been used, but is down. */
void ppi_selection_warn(const struct ppi_devices *devices, const struct ppi_log *log);

/* Whether `target` names one NIC. */
bool ppi_target_pins_a_nic(const struct ppi_settings *settings);

#endif
