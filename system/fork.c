/* Finds out whether the kernel has copy-on-fork, and calls ibv_fork_init if it does not. */
#include "system/fork.h"

#include <infiniband/verbs.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "system/loader.h"
#include "system/sysfs.h"

#define LIBIBVERBS "libibverbs.so.1"

static bool has_nic_that_pins(void)
{
    glob_t nics = ppi_sysfs_glob("/sys/class/{infiniband,cxi}/*");
    const bool has_any = nics.gl_pathc > 0;
    globfree(&nics);
    return has_any;
}

/* Linux reports copy-on-fork since 5.13. rdma-core also knows when an older kernel has it. */
static bool has_copy_on_fork(void)
{
    struct utsname system = {0};
    uname(&system);
    char *rest;
    const long major = strtol(system.release, &rest, 10);
    if (major > 5 || (major == 5 && *rest == '.' && strtol(rest + 1, NULL, 10) >= 13))
        return true;
    __typeof__(ibv_is_fork_initialized) *query;
    const struct ppi_symbol symbols[] = {{"ibv_is_fork_initialized", &query}, {0}};
    return !ppi_load_library(LIBIBVERBS, symbols) && query() == IBV_FORK_UNNEEDED;
}

bool ppi_fork_protect(void)
{
    if (has_copy_on_fork() || !has_nic_that_pins())
        return false;
    __typeof__(ibv_fork_init) *initialize;
    const struct ppi_symbol symbols[] = {{"ibv_fork_init", &initialize}, {0}};
    if (!ppi_load_library(LIBIBVERBS, symbols))
        initialize();
    return true;
}
