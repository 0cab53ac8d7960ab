/* Recognizes EFA devices by their driver, and finds Slingshot NICs in their own class of sysfs. */
#include "system/fabric_nics.h"

#include <string.h>

#include "base/error.h"
#include "system/sysfs.h"

#define SYS_CXI "/sys/class/cxi"

bool ppi_is_efa_device(const char *name)
{
    return strcmp(ppi_sysfs_link(PPI_SYS_RDMA "/%s/device/driver", name).text, "efa") == 0;
}

enum ppi_network ppi_fabric_nics_network(void)
{
    enum ppi_network network = PPI_NETWORK_IP;
    glob_t found = ppi_sysfs_glob("{" SYS_CXI "/cxi*," PPI_SYS_RDMA "/*}");
    for (size_t i = 0; i < found.gl_pathc && network == PPI_NETWORK_IP; i++)
        if (strncmp(found.gl_pathv[i], SYS_CXI, strlen(SYS_CXI)) == 0)
            network = PPI_NETWORK_SLINGSHOT;
        else if (ppi_is_efa_device(basename(found.gl_pathv[i])))
            network = PPI_NETWORK_EFA;
    globfree(&found);
    return network;
}

/* The NIC works whatever the state of its interface, such as hsn0, and uses none of its addresses.
 */
static void describe(struct ppi_device *nic, const struct ppi_devices *devices)
{
    nic->network = PPI_NETWORK_SLINGSHOT;
    nic->state = PPI_PORT_UP;
    ppi_sysfs_locate(SYS_CXI, nic->name, nic);
    PPI_EACH_DEVICE (interface, devices)
        if (interface->kind == PPI_INTERFACE && *nic->pci && !*nic->interface &&
            strcmp(interface->pci, nic->pci) == 0)
            PPI_SET_NAME(nic->interface, interface->name);
}

pp_status ppi_slingshot_add_nics(struct ppi_devices *devices)
{
    pp_status status = PP_OK;
    glob_t found = ppi_sysfs_glob(SYS_CXI "/cxi*");
    for (size_t i = 0; i < found.gl_pathc && status == PP_OK; i++) {
        struct ppi_device *nic =
            ppi_devices_add(devices, PPI_FABRIC_NIC, basename(found.gl_pathv[i]));
        if (nic)
            describe(nic, devices);
        else
            status = ppi_out_of_memory("this host's devices");
    }
    globfree(&found);
    return status;
}
