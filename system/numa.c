/* Places memory with libnuma, which is loaded only on a host with several NUMA nodes. */
#include "system/numa.h"

#include <errno.h>
#include <limits.h>
#include <numaif.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "system/loader.h"
#include "system/sysfs.h"

#define NODES "/sys/devices/system/node"

enum { MOST_NODES = 1024, LONG_BITS = CHAR_BIT * sizeof(long) };

/* Only the wrappers of system calls are used, because the numa_* functions print when they fail. */
struct libnuma {
    __typeof__(mbind) *mbind;
    __typeof__(get_mempolicy) *get_mempolicy;
    __typeof__(move_pages) *move_pages;
};

static bool load(struct libnuma *library)
{
    const struct ppi_symbol symbols[] = {
        {"mbind", &library->mbind},
        {"get_mempolicy", &library->get_mempolicy},
        {"move_pages", &library->move_pages},
        {0},
    };
    return !ppi_load_library("libnuma.so.1", symbols);
}

/* The list of online nodes reads like "0", "0-1" or "0,8". */
static bool has_several_nodes(void)
{
    return strpbrk(ppi_sysfs_read(NODES "/online").text, "-,") != NULL;
}

int ppi_numa_usable(int node)
{
    struct libnuma library;
    int policy;
    if (node < 0 || node >= MOST_NODES || !has_several_nodes() || !load(&library) ||
        library.get_mempolicy(&policy, NULL, 0, NULL, 0) != 0)
        return -1;
    return policy == MPOL_DEFAULT ? node : -1;
}

/* A request to move pages interrupts every CPU, even if no page needs to move. So this function and
 * move_page first check where the pages are. */
static void set_policy(const struct libnuma *library, void *data, size_t size, int node)
{
    unsigned long nodes[MOST_NODES / LONG_BITS] = {0};
    nodes[node / LONG_BITS] = 1UL << node % LONG_BITS;
    /* The policy prefers the node and does not bind to it, so that a full node only costs speed. */
    if (library->mbind(data, size, MPOL_PREFERRED, nodes, MOST_NODES + 1, MPOL_MF_STRICT) != 0 &&
        errno == EIO)
        library->mbind(data, size, MPOL_PREFERRED, nodes, MOST_NODES + 1, MPOL_MF_MOVE);
}

static void move_page(const struct libnuma *library, char *byte, int node)
{
    /* A page exists only once it has been written. */
    *(volatile char *)byte = *byte;
    void *page = byte;
    int found;
    if (library->move_pages(0, 1, &page, NULL, &found, 0) == 0 && found != node)
        library->move_pages(0, 1, &page, &node, &found, MPOL_MF_MOVE);
}

void ppi_numa_place(void *data, size_t size, int node)
{
    struct libnuma library;
    if (node < 0 || node >= MOST_NODES || !load(&library))
        return;
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    if ((uintptr_t)data % page == 0 && size >= page) {
        set_policy(&library, data, size, node);
        return;
    }
    /* A policy for each small block would cut the program's heap into more mappings than the kernel
     * allows. */
    for (size_t at = 0; at < size; at += page - ((uintptr_t)data + at) % page)
        move_page(&library, (char *)data + at, node);
}

/* Stores this thread's CPUs that are on the node. Returns how many CPUs the thread may use in
 * all. */
static int cpus_on(int node, cpu_set_t *on_node)
{
    cpu_set_t allowed;
    CPU_ZERO(on_node);
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return 0;
    glob_t found = ppi_sysfs_glob(NODES "/node%d/cpu[0-9]*", node);
    for (size_t i = 0; i < found.gl_pathc; i++)
        CPU_SET(strtoul(basename(found.gl_pathv[i]) + strlen("cpu"), NULL, 10), on_node);
    globfree(&found);
    CPU_AND(on_node, on_node, &allowed);
    return CPU_COUNT(&allowed);
}

int ppi_numa_node_here(void)
{
    unsigned cpu, node;
    cpu_set_t on_node;
    if (!has_several_nodes() || getcpu(&cpu, &node) != 0)
        return -1;
    int allowed = cpus_on((int)node, &on_node);
    return allowed > 0 && CPU_COUNT(&on_node) == allowed ? (int)node : -1;
}

bool ppi_numa_bind_thread(int node)
{
    cpu_set_t on_node;
    return node >= 0 && cpus_on(node, &on_node) > 0 && CPU_COUNT(&on_node) > 0 &&
           sched_setaffinity(0, sizeof on_node, &on_node) == 0;
}
