/* The kernel's small files, in /sys and /proc. Any of them may be missing, as in a container. */
#ifndef PPI_SYSFS_H
#define PPI_SYSFS_H

#include <glob.h>
#include <stdbool.h>

#include "system/devices.h"

#define PPI_SYS_NET "/sys/class/net"
#define PPI_SYS_RDMA "/sys/class/infiniband"

struct ppi_sysfs_text {
    char text[256];
};

/* Each takes a path in the manner of printf. */
#define PPI_TAKES_PATH __attribute__((format(printf, 1, 2)))

/* The file's first line. Empty if it cannot be read. */
struct ppi_sysfs_text ppi_sysfs_read(const char *format, ...) PPI_TAKES_PATH;
/* The number that the file begins with, or -1. */
long ppi_sysfs_number(const char *format, ...) PPI_TAKES_PATH;
/* The last name in the target of a symbolic link. Empty if it is none. */
struct ppi_sysfs_text ppi_sysfs_link(const char *format, ...) PPI_TAKES_PATH;
/* The paths that match a pattern, which may be none. Free them with globfree. */
glob_t ppi_sysfs_glob(const char *format, ...) PPI_TAKES_PATH;

/* Fills in `pci` and `numa_node` for `name` of `class`. False if it is on no PCI bus. */
bool ppi_sysfs_locate(const char *class, const char *name, struct ppi_device *device);

#endif
