/* Selects the devices that this rank uses, by the settings `devices` and `target`. */
#pragma once

#include "base/settings/settings.h"
#include "providers/selection/selection.h"

/* For pp_open: refuses bad syntax, and names of devices that this host lacks. Stores the NUMA node
 * for the lanes' memory in `node`, or -1 to leave placement to the system. */
pp_status ppi_selection_check(const struct ppi_settings *settings, int *node);

/* What a provider asks of the selection. */
struct ppi_device_query {
    enum ppi_device_kind kind;
    const struct ppi_other_hosts *others; /* NULL outside a job. */
    struct ppi_neighbours neighbours;
    /* If set, this is called for each device of `kind`, and leaves it out if the provider cannot
     * use it. */
    void (*screen)(struct ppi_device *device, const void *user);
    const void *user;
};

/* Lists every device of one kind: first the selected devices, best first, and then the devices that
 * were left out, each with its reason. The selection may be empty, and has loopback only if
 * `devices` names it. A selected device keeps only the addresses that `devices` allows. A selected
 * interface has at least one. After success, free the list with ppi_devices_free. */
pp_status ppi_select_devices(const struct ppi_settings *settings,
                             const struct ppi_device_query *query, struct ppi_devices *devices);

/* Logs a warning for each port that would have been used but for a fault. Only the first rank of a
 * host warns of a port that is up and that no setting names. */
void ppi_selection_warn(const struct ppi_devices *devices, bool is_first_on_host,
                        const struct ppi_log *log);

/* Whether `target` names one NIC. */
bool ppi_target_pins_a_nic(const struct ppi_settings *settings);
