/* A provider's descriptor: everything that start-up and the tools know about the provider.
 *
 * To add a provider, define one descriptor in a new folder, and add that folder to the list in
 * providers/CMakeLists.txt. core/interfaces/provider.h says what the provider's rails must do. */
#pragma once

#include "base/list.h"
#include "base/settings/settings.h"
#include "core/interfaces/provider.h"
#include "providers/common/greeting.h"
#include "providers/selection/selection.h"

/* What a provider is told when it opens a rail. */
struct ppi_rail_config {
    const struct ppi_settings *settings;
    bool is_service; /* See struct ppi_rail. */
    /* The job's token. For a service rail it is a secret that never leaves this port. */
    struct ppi_key token;
    int rank, size, lane;
    int local_ranks; /* How many ranks seem to share our network namespace, this rank included. */
    struct ppi_neighbours neighbours;
    const struct ppi_other_hosts *other_hosts; /* Valid only during `open`. May be NULL. */
    bool is_behind_nat; /* Other hosts may be unable to connect to this rank. */
    struct ppi_heap *heap;
    const struct ppi_log *log;
    const struct ppi_device *device; /* The rail's device, which outlives the rail, or NULL. */
    size_t device_count;             /* How many devices get a rail of this provider. */
    int numa_node;                   /* Where the rail's buffers belong, or -1 for anywhere. */
};

struct ppi_provider {
    enum ppi_reach reach;

    /* The provider gets a rail on each selected device of `device_kind`, and two ranks pair up
     * their devices. Any other provider gets one rail, with no device. */
    bool uses_devices;
    enum ppi_device_kind device_kind;
    /* With `uses_devices`: the provider can also open a rail with no device, on loopback. */
    bool runs_on_loopback;
    /* With `uses_devices`, for a provider that has no fixed `device_kind`: lists the devices as
     * ppi_select_devices does, and selects at least one. An empty list asks for one rail with no
     * device. */
    pp_status (*select_devices)(const struct ppi_rail_config *config, struct ppi_devices *devices);

    /* For a provider that takes a NAME: returns the NAME that `auto` stands for on this host, or
     * NULL. It loads no library. `auto` prefers that provider to verbs, and treats it as RDMA. */
    const char *(*detect)(void);

    /* `disable_verbs` turns the provider off, and the fallback provider stands behind it. */
    bool is_rdma;
    /* The provider stands in where RDMA is missing or fails, unless `tcp_fallback` is off. */
    bool is_fallback;

    /* The size of the provider's own rail, which begins with a struct ppi_rail. */
    size_t rail_size;
    /* The initial value of that struct ppi_rail: the name, operations, capabilities and sizes. */
    struct ppi_rail rail;
    /* Opens a rail whose other members are zeros. On failure it sets the thread's last error, and
     * leaves the rail in a state that `destroy` can free. */
    pp_status (*open)(struct ppi_rail *rail, const struct ppi_rail_config *config);
};

/* Allocates and opens one rail. The rail's `destroy` frees it. */
pp_status ppi_rail_open(const struct ppi_provider *provider, const struct ppi_rail_config *config,
                        struct ppi_rail **opened);

/* ---- Helpers for providers ---- */

/* Why a link failed, when it was the other end that had no descriptor for it. */
#define PPI_PEER_HAS_NO_FILES                                                                    \
    "it has too many open files; raise its hard limit (RLIMIT_NOFILE) with `ulimit -Hn`, or in " \
    "limits.conf"

static inline struct ppi_rail_auth ppi_rail_auth_of(const struct ppi_rail_config *config)
{
    return (struct ppi_rail_auth){
        .token = config->token, .rank = (uint32_t)config->rank, .lane = (uint32_t)config->lane};
}

/* Removes the first `size` bytes from a transfer. */
static inline void ppi_transfer_advance(struct ppi_transfer *left, size_t size)
{
    left->local = (uint8_t *)left->local + size;
    left->address += size;
    left->size -= size;
}
