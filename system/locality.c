/* Reads a process's locality from /proc and the scheduler. */
#include "system/locality.h"

#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include "system/hash.h"
#include "system/sysfs.h"

struct ppi_host_name ppi_host_name(void)
{
    struct ppi_host_name name = {""};
    gethostname(name.text, sizeof name.text - 1);
    return name;
}

static uint64_t identify_network(void)
{
    struct stat namespace;
    return ppi_hash(ppi_host_name().text) +
           (stat("/proc/thread-self/ns/net", &namespace) == 0 ? namespace.st_ino : 0);
}

struct ppi_locality ppi_locality_here(void)
{
    struct ppi_locality here = {
        .kernel = ppi_hash(ppi_sysfs_read("/proc/sys/kernel/random/boot_id").text),
        .network = identify_network()};
    cpu_set_t allowed;
    bool is_known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (!is_known || CPU_ISSET(cpu, &allowed))
            here.cpus[cpu / 64 % 4] |= UINT64_C(1) << cpu % 64;
    return here;
}

bool ppi_shares_network(const struct ppi_locality *a, const struct ppi_locality *b)
{
    return a->kernel == b->kernel && a->network == b->network;
}

bool ppi_shares_cpus(const struct ppi_locality *a, const struct ppi_locality *b)
{
    uint64_t common = 0;
    for (int i = 0; i < 4; i++)
        common |= a->cpus[i] & b->cpus[i];
    return a->kernel == b->kernel && common != 0;
}

unsigned ppi_cpu_count(const struct ppi_locality *locality)
{
    int count = 0;
    for (int i = 0; i < 4; i++)
        count += __builtin_popcountll(locality->cpus[i]);
    return (unsigned)count;
}
