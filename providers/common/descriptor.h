/* Opens a rail of each provider. */
#ifndef PPI_DESCRIPTOR_H
#define PPI_DESCRIPTOR_H

#include "base/settings/settings.h"
#include "core/interfaces/provider.h"
#include "providers/common/proof.h"

struct ppi_rail_config {
    const struct ppi_settings *settings;
    struct ppi_token token;
    int rank, size, lane;
    int neighbours; /* The ranks that seem to share this rank's network namespace, itself too. */
    struct ppi_heap *heap;
    const struct ppi_log *log;
    const struct ppi_device *device; /* NULL for none. It outlives the rail. */
    size_t device_count;             /* Of those chosen, if it has one. Each gets a rail a lane. */
    int numa_node;                   /* For its buffers and rings, or -1: see system/numa.h. */
};

/* Why a link failed, when it was the other end that had no descriptor for it. */
#define PPI_PEER_HAS_NO_FILES                                                                    \
    "it has too many open files; raise its hard limit (RLIMIT_NOFILE) with `ulimit -Hn`, or in " \
    "limits.conf"

static inline void ppi_transfer_advance(struct ppi_transfer *left, size_t size)
{
    left->local = (uint8_t *)left->local + size;
    left->address += size;
    left->size -= size;
}

/* An address that is all zeros belongs to a rank that lacks the provider. */
pp_status ppi_self_open(const struct ppi_rail_config *config, struct ppi_rail **opened);
pp_status ppi_shm_open(const struct ppi_rail_config *config, struct ppi_rail **opened);
pp_status ppi_rdm_open(const struct ppi_rail_config *config, struct ppi_rail **opened);
/* Needs a device. */
pp_status ppi_verbs_open(const struct ppi_rail_config *config, struct ppi_rail **opened);
pp_status ppi_tcp_open(const struct ppi_rail_config *config, struct ppi_rail **opened);

#endif
