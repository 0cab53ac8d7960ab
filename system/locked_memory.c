/* Reads and raises RLIMIT_MEMLOCK. */
#include "system/locked_memory.h"

#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

bool ppi_locked_memory_raise(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == limit.rlim_max)
        return false;
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(RLIMIT_MEMLOCK, &limit) == 0;
}

/* CAP_IPC_LOCK counts only in the initial user namespace, which is the one that maps every id. */
static bool is_exempt(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capget, &header, sets) != 0 || !(sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)))
        return false;
    char count[16] = "";
    FILE *map = fopen("/proc/self/uid_map", "re");
    bool maps_all = !map || (fscanf(map, "%*s %*s %15s", count) == 1 &&
                             strtoull(count, NULL, 10) == UINT32_MAX);
    if (map)
        fclose(map);
    return maps_all;
}

uint64_t ppi_locked_memory_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY || is_exempt())
        return UINT64_MAX;
    return limit.rlim_cur;
}

struct ppi_errno_text ppi_locked_memory_advice(void)
{
    struct ppi_errno_text out = {""};
    uint64_t limit = ppi_locked_memory_limit();
    if (limit != UINT64_MAX)
        snprintf(out.text, sizeof out.text,
                 "; the limit on locked memory (RLIMIT_MEMLOCK) is %llu KiB, so raise it with "
                 "`ulimit -l unlimited`, or in limits.conf",
                 (unsigned long long)limit / 1024);
    return out;
}
