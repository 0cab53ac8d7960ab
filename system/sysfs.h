/* Reads the kernel's small files in /sys and /proc. Any of them may be missing, as in a
 * container. */
#pragma once

#include <glob.h>
#include <stdbool.h>

#include "system/devices.h"

#define PPI_SYS_NET "/sys/class/net"
#define PPI_SYS_RDMA "/sys/class/infiniband"

struct ppi_sysfs_text {
    char text[256];
};

/* These functions take their path as a printf format and its arguments. */
#define PPI_TAKES_PATH __attribute__((format(printf, 1, 2)))

/* Returns the file's first line, or an empty text if the file cannot be read. */
struct ppi_sysfs_text ppi_sysfs_read(const char *format, ...) PPI_TAKES_PATH;
/* Returns the number that the file begins with, or -1. */
long ppi_sysfs_number(const char *format, ...) PPI_TAKES_PATH;
/* Returns the last component of a symbolic link's target, or an empty text if there is no link. */
struct ppi_sysfs_text ppi_sysfs_link(const char *format, ...) PPI_TAKES_PATH;
/* Returns the paths that match a pattern with braces, which may be none. Free them with globfree.
 */
glob_t ppi_sysfs_glob(const char *format, ...) PPI_TAKES_PATH;

/* Fills in `pci` and `numa_node` from the sysfs folder `class`/`name`. Returns false if that device
 * is not on a PCI bus. */
bool ppi_sysfs_locate(const char *class, const char *name, struct ppi_device *device);
