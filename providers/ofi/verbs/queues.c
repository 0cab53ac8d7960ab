/* Shares completion queues among links. Verbs cannot recover from a queue that overruns, so each
 * queue has room for everything that its links can post. A link that finds every queue full of
 * links gets a new queue. */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/error.h"
#include "providers/ofi/verbs/verbs.h"
#include "system/descriptors.h"

enum {
    ENTRIES_PER_LINK = 2 * PPI_VERBS_DEPTH,
    ENTRY_SIZE = 64, /* The size on most devices. Entries are locked memory. */
    DESCRIPTORS_PER_QUEUE = 3,
};

/* Adds a queue's descriptor to the epoll set that is the rail's descriptor. */
static int watch(const struct ppi_verbs_rail *rail, struct fid *queue)
{
    int fd, result = fi_control(queue, FI_GETWAIT, &fd);
    return result == 0 && !ppi_epoll_add(rail->ofi.rail.fd, fd, NULL) ? -errno : result;
}

static int add_queue(struct ppi_verbs_rail *rail)
{
    struct ppi_verbs_queue *queue = ppi_alloc_aligned(sizeof *queue);
    if (!queue)
        return -FI_ENOMEM;
    ppi_descriptors_reserve(DESCRIPTORS_PER_QUEUE);
    /* mlx5 adds one entry and rounds up to a power of two, which would double a queue whose size is
     * such a power. PPI_VERBS_MOST_POSTED leaves an entry to spare. */
    const size_t size = (size_t)rail->links_per_queue * ENTRIES_PER_LINK - 1;
    int result = ppi_ofi_queue_open(&queue->queue, &rail->ofi.domain, size, FI_WAIT_FD);
    if (result == 0)
        result = watch(rail, &queue->queue.handle->fid);
    if (result != 0) {
        ppi_ofi_queue_close(&queue->queue);
        free(queue);
        return result;
    }
    ppi_list_append(&rail->queues, &queue->node);
    return 0;
}

/* The size is checked in advance, because libfabric leaks descriptors when the device refuses a
 * queue. */
static pp_status add_first_queue(struct ppi_verbs_rail *rail, const struct ppi_rail_config *config)
{
    const struct ppi_device *device = config->device;
    uint64_t links = config->settings->qps_per_cq;
    uint64_t most = device->most_completions ? device->most_completions / ENTRIES_PER_LINK : links;
    uint64_t affordable = 1 + rail->locked_share / ((uint64_t)ENTRIES_PER_LINK * ENTRY_SIZE);
    if (ppi_settings_origin(config->settings, "qps_per_cq") == PPI_FROM_DEFAULT)
        links = ppi_max(1, ppi_min(links, ppi_min(most, affordable)));
    else if (links > most)
        return ppi_fail(PP_ERR_CONFIG,
                        "qps_per_cq=%u needs a completion queue of %u entries, and %s allows %u; "
                        "lower it to %u, or leave it unset",
                        (unsigned)links, (unsigned)links * ENTRIES_PER_LINK, device->name,
                        device->most_completions, (unsigned)most);
    rail->links_per_queue = (unsigned)links;
    return ppi_ofi_check(&rail->ofi.domain, add_queue(rail), "open a completion queue");
}

pp_status ppi_verbs_open_queues(struct ppi_verbs_rail *rail, const struct ppi_rail_config *config)
{
    const struct ppi_ofi_domain *domain = &rail->ofi.domain;
    rail->ofi.rail.fd = epoll_create1(EPOLL_CLOEXEC);
    int result = rail->ofi.rail.fd < 0
                     ? -errno
                     : fi_eq_open(domain->fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_FD},
                                  &rail->ofi.events, NULL);
    if (result == 0) {
        rail->ofi.manager_fd = ppi_ofi_claim_manager(&rail->ofi.events->fid);
        result = watch(rail, &rail->ofi.events->fid);
    }
    return result == 0 ? add_first_queue(rail, config)
                       : ppi_ofi_check(domain, result, "open an event queue");
}

void ppi_verbs_close_queues(struct ppi_verbs_rail *rail)
{
    for (struct ppi_verbs_queue *queue; (queue = ppi_list_pop(&rail->queues));) {
        ppi_ofi_queue_close(&queue->queue);
        free(queue);
    }
    ppi_discard(rail->ofi.rail.fd);
}

static int join_queue(struct ppi_verbs_rail *rail, struct ppi_verbs_link *link)
{
    struct ppi_verbs_queue *queue = ppi_list_first(&rail->queues);
    while (queue && queue->link_count == rail->links_per_queue)
        queue = ppi_list_after(&rail->queues, queue);
    int result = queue ? 0 : add_queue(rail);
    if (result != 0)
        return result;
    link->queue = queue ? queue : ppi_list_last(&rail->queues);
    assert(link->queue->link_count < rail->links_per_queue);
    link->queue->link_count++;
    ppi_list_init(&link->due_node);
    return 0;
}

int ppi_verbs_set_up_endpoint(struct ppi_ofi_link *base, struct fid_ep *endpoint)
{
    struct ppi_verbs_link *link = ppi_verbs_link_of(&base->link);
    int result = join_queue(ppi_verbs_rail_of(base->link.rail), link);
    if (result == 0)
        result = fi_ep_bind(endpoint, &link->queue->queue.handle->fid, FI_TRANSMIT | FI_RECV);
    if (result == 0)
        result = fi_enable(endpoint);
    return result == 0 ? ppi_verbs_post_first_receives(link, endpoint) : result;
}

void ppi_verbs_release_link(struct ppi_ofi_link *base)
{
    struct ppi_verbs_link *link = ppi_verbs_link_of(&base->link);
    struct ppi_verbs_rail *rail = ppi_verbs_rail_of(base->link.rail);
    ppi_verbs_stop_resolving(link);
    if (!link->queue)
        return;
    ppi_ofi_queue_adopt(&link->queue->queue, &base->contexts);
    ppi_list_remove(&link->due_node);
    link->queue->link_count--;
    rail->extra_receives += link->receives - ppi_min(link->receives, PPI_VERBS_FIRST_RECEIVES);
    ppi_verbs_note_room(rail);
}
