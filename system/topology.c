/* Loads hwloc, and finds objects in its tree. hwloc's helper functions are inline and would need
 * the library at link time, so this file walks the tree itself. */
#include "system/topology.h"

#include <hwloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/units.h"
#include "system/loader.h"

struct ppi_topology {
    hwloc_topology_t tree;

    __typeof__(hwloc_topology_init) *init;
    __typeof__(hwloc_topology_set_flags) *set_flags;
    __typeof__(hwloc_topology_set_components) *set_components;
    __typeof__(hwloc_topology_set_io_types_filter) *set_io_types_filter;
    __typeof__(hwloc_topology_load) *load;
    __typeof__(hwloc_topology_destroy) *destroy;
    __typeof__(hwloc_get_obj_by_depth) *get_obj_by_depth;
};

static const char *load_tree(struct ppi_topology *topology)
{
    /* These components would move the thread between CPUs, start GPU runtimes, or contact X
     * servers. */
    static const char *const unwanted[] = {"x86",  "cuda",      "nvml", "opencl",
                                           "rsmi", "levelzero", "gl"};
    if (topology->init(&topology->tree) != 0)
        return "it is out of memory";
    for (size_t i = 0; i < sizeof unwanted / sizeof *unwanted; i++)
        topology->set_components(topology->tree, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                 unwanted[i]);
    topology->set_flags(topology->tree, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    topology->set_io_types_filter(topology->tree, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    return topology->load(topology->tree) == 0 ? NULL : "it cannot read this host's topology";
}

pp_status ppi_topology_load(struct ppi_topology **loaded)
{
    struct ppi_topology *topology = calloc(1, sizeof *topology);
    if (!topology)
        return ppi_out_of_memory("this host's topology");
    const struct ppi_symbol symbols[] = {
        {"hwloc_topology_init", &topology->init},
        {"hwloc_topology_set_flags", &topology->set_flags},
        {"hwloc_topology_set_components", &topology->set_components},
        {"hwloc_topology_set_io_types_filter", &topology->set_io_types_filter},
        {"hwloc_topology_load", &topology->load},
        {"hwloc_topology_destroy", &topology->destroy},
        {"hwloc_get_obj_by_depth", &topology->get_obj_by_depth},
        {0},
    };
    const char *failure = ppi_load_library("libhwloc.so.15", symbols);
    if (!failure)
        failure = load_tree(topology);
    if (failure) {
        ppi_topology_free(topology);
        return ppi_fail(PP_ERR_CONFIG,
                        "a target of cpu:NUMA or gpu:ORDINAL needs hwloc 2.1 or later (%s); "
                        "nic:NAME works without it",
                        failure);
    }
    *loaded = topology;
    return PP_OK;
}

void ppi_topology_free(struct ppi_topology *topology)
{
    if (topology && topology->tree)
        topology->destroy(topology->tree);
    free(topology);
}

static ppi_topology_object first_of(const struct ppi_topology *topology, int depth)
{
    return topology->get_obj_by_depth(topology->tree, depth, 0);
}

ppi_topology_object ppi_topology_node(const struct ppi_topology *topology, unsigned node)
{
    ppi_topology_object object = first_of(topology, HWLOC_TYPE_DEPTH_NUMANODE);
    while (object && object->os_index != node)
        object = object->next_cousin;
    /* hwloc attaches a memory object to the object whose CPUs the memory is local to. */
    while (object && (object->type == HWLOC_OBJ_NUMANODE || object->type == HWLOC_OBJ_MEMCACHE))
        object = object->parent;
    return object;
}

unsigned ppi_topology_node_limit(const struct ppi_topology *topology)
{
    unsigned limit = 0;
    for (ppi_topology_object at = first_of(topology, HWLOC_TYPE_DEPTH_NUMANODE); at;
         at = at->next_cousin)
        limit = at->os_index < limit ? limit : at->os_index + 1;
    return limit;
}

/* The check of the vendor leaves out the VGA chip of a server's management controller. */
static bool is_gpu(ppi_topology_object pci_device)
{
    enum { DISPLAY = 0x03, ACCELERATOR = 0x12, NVIDIA = 0x10de, AMD = 0x1002, INTEL = 0x8086 };
    const unsigned class = pci_device->attr->pcidev.class_id >> 8,
                   vendor = pci_device->attr->pcidev.vendor_id;
    return (class == DISPLAY || class == ACCELERATOR) &&
           (vendor == NVIDIA || vendor == AMD ||
            (vendor == INTEL && pci_device->attr->pcidev.class_id == 0x0380));
}

static struct ppi_text address_of(ppi_topology_object pci_device)
{
    struct ppi_text out;
    const struct hwloc_pcidev_attr_s *pci = &pci_device->attr->pcidev;
    snprintf(out.text, sizeof out.text, "%04x:%02x:%02x.%x", pci->domain, pci->bus, pci->dev,
             pci->func);
    return out;
}

static ppi_topology_object gpu_from(ppi_topology_object pci_device)
{
    while (pci_device && !is_gpu(pci_device))
        pci_device = pci_device->next_cousin;
    return pci_device;
}

ppi_topology_object ppi_topology_gpu(const struct ppi_topology *topology, unsigned ordinal)
{
    const ppi_topology_object first = gpu_from(first_of(topology, HWLOC_TYPE_DEPTH_PCI_DEVICE));
    for (ppi_topology_object gpu = first; gpu; gpu = gpu_from(gpu->next_cousin)) {
        unsigned before = 0;
        for (ppi_topology_object other = first; other; other = gpu_from(other->next_cousin))
            before += strcmp(address_of(other).text, address_of(gpu).text) < 0;
        if (before == ordinal)
            return gpu;
    }
    return NULL;
}

unsigned ppi_topology_gpu_count(const struct ppi_topology *topology)
{
    unsigned count = 0;
    while (ppi_topology_gpu(topology, count))
        count++;
    return count;
}

ppi_topology_object ppi_topology_device(const struct ppi_topology *topology,
                                        const struct ppi_device *device)
{
    for (ppi_topology_object at = first_of(topology, HWLOC_TYPE_DEPTH_PCI_DEVICE); at;
         at = at->next_cousin)
        if (strcmp(address_of(at).text, device->pci) == 0)
            return at;
    for (ppi_topology_object at = first_of(topology, HWLOC_TYPE_DEPTH_OS_DEVICE); at;
         at = at->next_cousin)
        if (at->name &&
            (strcmp(at->name, device->domain) == 0 || strcmp(at->name, device->interface) == 0))
            return at;
    return NULL;
}

static bool contains(ppi_topology_object whole, ppi_topology_object part)
{
    while (part && part != whole)
        part = part->parent;
    return part != NULL;
}

unsigned ppi_topology_distance(ppi_topology_object from, ppi_topology_object to)
{
    unsigned steps = 0;
    for (; from && !contains(from, to); from = from->parent)
        steps++;
    return steps;
}

int ppi_topology_node_of(ppi_topology_object object)
{
    while (object && !object->memory_first_child)
        object = object->parent;
    if (!object || !object->parent)
        return -1;
    while (object->type != HWLOC_OBJ_NUMANODE && object->memory_first_child)
        object = object->memory_first_child;
    return (int)object->os_index;
}
