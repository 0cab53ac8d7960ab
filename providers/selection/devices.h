/* Selects the devices that this rank uses, by the settings `devices` and `target`. */
#pragma once

#include "base/settings/settings.h"
#include "system/devices.h"

/* For pp_open: refuses bad syntax, and names of devices that this host lacks. Stores the NUMA node
 * for the lanes' memory in `node`, or -1 to leave placement to the system. */
pp_status ppi_selection_check(const struct ppi_settings *settings, int *node);

/* Lists every device of one kind: first the selected devices, best first, and then the devices that
 * were left out, each with its reason. The selection may be empty, and has loopback only if
 * `devices` names it. A selected device keeps only the addresses that `devices` allows, and has at
 * least one. `others` is NULL outside a job. After success, free the list with ppi_devices_free. */
pp_status ppi_select_devices(const struct ppi_settings *settings, enum ppi_device_kind kind,
                             const struct ppi_other_hosts *others, struct ppi_devices *devices);

/* Logs a warning for each port that would have been used but is down. */
void ppi_selection_warn(const struct ppi_devices *devices, const struct ppi_log *log);

/* Whether `target` names one NIC. */
bool ppi_target_pins_a_nic(const struct ppi_settings *settings);
