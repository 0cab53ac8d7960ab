/* libfabric, loaded when a job first needs it.
 *
 * Debian's build sleeps 200 ms as it loads and takes over six signals, and its first fi_getinfo
 * costs over 100 ms more. A job on one host, and pprun, should pay none of that. */
#ifndef PPI_OFI_LIBRARY_H
#define PPI_OFI_LIBRARY_H

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include "base/settings/settings.h"

#define PPI_LIBFABRIC "libfabric.so.1"

/* The rest of libfabric's API is inline, and calls through its objects. */
struct ppi_libfabric {
    int (*getinfo)(uint32_t version, const char *node, const char *service, uint64_t flags,
                   const struct fi_info *hints, struct fi_info **info);
    struct fi_info *(*dupinfo)(const struct fi_info *info);
    void (*freeinfo)(struct fi_info *info);
    int (*fabric)(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context);
    const char *(*strerror)(int error);
};

/* libfabric reads its parameters once a process, so only the first call's `settings` and job `size`
 * count. */
pp_status ppi_libfabric_load(struct ppi_libfabric *library, const struct ppi_settings *settings,
                             int size);

#endif
