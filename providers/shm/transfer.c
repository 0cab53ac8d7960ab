/* Rendezvous within a host: one copy by cross-memory attach, or two copies through the ring.
 *
 * The ring is the only way where the system forbids cross-memory attach. The ring is also faster
 * between processors that share a cache, and for a distant receiver that goes on to read the data.
 * Only the receiver sees the whole cost of either way, so the receiver chooses. */
#include <stdlib.h>

#include "base/error.h"
#include "base/long_copy.h"
#include "providers/shm/shm.h"

struct transfer {
    struct ppi_list node;
    struct ppi_transfer left; /* What is still to be copied. */
    struct ppi_operation *operation;
    bool is_write;
    bool succeeded;
};

/* Memory that a peer may write to through the ring. */
struct region {
    struct ppi_entry entry;
    uint64_t address, size;
};

pp_status ppi_shm_register(struct ppi_rail *base, void *data, size_t size, unsigned rights,
                           struct ppi_registration *made, struct ppi_error *error)
{
    (void)rights;
    struct ppi_shm_rail *rail = ppi_shm_rail_of(base);
    uint64_t key;
    struct region *region = ppi_random_word(&rail->keys, &key)
                                ? ppi_table_add_new(&rail->registrations, key, sizeof *region)
                                : NULL;
    if (!region)
        return ppi_out_of_memory_with(error, "a rendezvous");
    *region = (struct region){region->entry, (uintptr_t)data, size};
    *made = (struct ppi_registration){region->address, region->entry.key, region};
    return PP_OK;
}

void ppi_shm_deregister(struct ppi_rail *rail, struct ppi_registration *made)
{
    ppi_table_remove(&ppi_shm_rail_of(rail)->registrations, made->handle);
    free(made->handle);
}

bool ppi_shm_take_bulk(struct ppi_shm_rail *rail, const struct ppi_ring_entry *entry)
{
    struct ppi_shm_bulk bulk;
    if (entry->size < sizeof bulk)
        return false;
    memcpy(&bulk, entry->bytes, sizeof bulk);
    size_t size = entry->size - sizeof bulk;
    const struct region *region = ppi_table_find(&rail->registrations, bulk.key);
    if (!region || size > region->size || bulk.address - region->address > region->size - size)
        return false;
    ppi_copy_long((void *)(uintptr_t)bulk.address, entry->bytes + sizeof bulk, size);
    return true;
}

/* The copy waits for the next poll. By then the core has asked the peer to copy the other half, so
 * the two copies overlap. */
static enum ppi_outcome post(struct ppi_shm_link *link, const struct ppi_transfer *wanted,
                             struct ppi_operation *operation, bool is_write)
{
    struct ppi_shm_rail *rail = ppi_shm_rail_of(link->link.rail);
    struct transfer *transfer = malloc(sizeof *transfer);
    if (!transfer) {
        rail->was_short_of_memory = true;
        return PPI_NO_ROOM;
    }
    *transfer = (struct transfer){.left = *wanted, .operation = operation, .is_write = is_write};
    ppi_list_append(&link->transfers, &transfer->node);
    ppi_list_move(&rail->busy, &link->busy_node);
    return PPI_POSTED;
}

enum ppi_outcome ppi_shm_write(struct ppi_link *link, const struct ppi_transfer *transfer,
                               struct ppi_operation *operation)
{
    return post(ppi_shm_link_of(link), transfer, operation, true);
}

enum ppi_outcome ppi_shm_read(struct ppi_link *link, const struct ppi_transfer *transfer,
                              struct ppi_operation *operation)
{
    return post(ppi_shm_link_of(link), transfer, operation, false);
}

/* Returns false if the ring fills up. `left` is then the part that remains. */
static bool write_through_ring(struct ppi_shm_link *link, struct ppi_transfer *left)
{
    while (left->size > 0) {
        const struct ppi_shm_bulk bulk = {left->key, left->address};
        const size_t size = ppi_min(left->size, PPI_SHM_PIECE);
        if (!ppi_shm_write_entry(link, PPI_SHM_BULK, &bulk, sizeof bulk, left->local, size))
            return false;
        ppi_transfer_advance(left, size);
    }
    return true;
}

static bool wants_ring(struct ppi_shm_end *end)
{
    return atomic_load_explicit(&end->wants_ring, memory_order_relaxed);
}

bool ppi_shm_prefers_write(const struct ppi_link *link)
{
    return ppi_tuner_uses_alternative(&ppi_shm_link_of(link)->fetch_tuner);
}

/* In a stream, a fetch is timed from the end of the previous fetch, so the time includes the
 * previous parcel's handler. */
void ppi_shm_note_fetch(struct ppi_link *base, const struct ppi_fetch_time *fetch, uint64_t now)
{
    struct ppi_shm_link *link = ppi_shm_link_of(base);
    /* With a small ring the two ends must alternate often, which is slow where ranks share
     * cores. */
    if (link->reader.size < PPI_SHM_MOST_RING / 2)
        return;
    const uint64_t time = now - ppi_max(fetch->began, link->last_fetch_ended);
    link->last_fetch_ended = now;
    if (fetch->prefers_write != ppi_shm_prefers_write(base))
        return; /* The fetch began during the previous trial. */
    ppi_tuner_record_every(&link->fetch_tuner, fetch->bytes, time);
    if (wants_ring(link->ours) != ppi_shm_prefers_write(base))
        atomic_store_explicit(&link->ours->wants_ring, ppi_shm_prefers_write(base),
                              memory_order_relaxed);
}

/* run_write and run_read copy `slice`, and return whether the whole transfer has ended. */
static bool run_write(struct ppi_shm_link *link, struct transfer *transfer,
                      struct ppi_transfer *slice)
{
    const bool is_last = slice->size == transfer->left.size;
    if (link->can_write && slice->size > 0 && !wants_ring(link->theirs))
        link->can_write = ppi_shm_copy_directly(link, slice, true);
    const uint32_t tag = (uint32_t)slice->tag;
    link->transfer_awaits_room =
        !write_through_ring(link, slice) ||
        (is_last && !ppi_shm_write_entry(link, PPI_SHM_LANDED, &tag, sizeof tag, NULL, 0));
    transfer->succeeded = is_last && !link->transfer_awaits_room;
    return transfer->succeeded;
}

static bool run_read(struct ppi_shm_link *link, struct transfer *transfer,
                     struct ppi_transfer *slice)
{
    const bool is_last = slice->size == transfer->left.size;
    link->link.can_read = link->link.can_read && ppi_shm_copy_directly(link, slice, false);
    transfer->succeeded = is_last && link->link.can_read;
    return is_last || !link->link.can_read;
}

/* Runs only the link's first transfer, so that frames get a turn between long copies. Returns how
 * many bytes it copied. */
static size_t run_one(struct ppi_shm_rail *rail, struct ppi_shm_link *link, size_t allowance)
{
    struct transfer *transfer = ppi_list_first(&link->transfers);
    struct ppi_transfer slice = transfer->left;
    slice.size = ppi_min(slice.size, allowance);
    if (transfer->is_write ? run_write(link, transfer, &slice) : run_read(link, transfer, &slice))
        ppi_list_move(&rail->finished, &transfer->node);
    const size_t copied = slice.address - transfer->left.address;
    ppi_transfer_advance(&transfer->left, copied);
    return copied;
}

/* The busy links share PPI_COPY_SLICE bytes. The next poll starts with the links that got none. */
static void run_busy_links(struct ppi_shm_rail *rail)
{
    struct ppi_list unserved;
    ppi_list_init(&unserved);
    ppi_list_splice(&unserved, &rail->busy);
    size_t allowance = PPI_COPY_SLICE;
    for (struct ppi_list *node; allowance > 0 && (node = ppi_list_pop(&unserved));) {
        struct ppi_shm_link *link = PPI_OWNER(node, struct ppi_shm_link, busy_node);
        allowance -= run_one(rail, link, allowance);
        if (!ppi_list_is_empty(&link->transfers))
            ppi_list_append(&rail->busy, node);
    }
    ppi_list_splice(&rail->busy, &unserved);
}

int ppi_shm_run_transfers(struct ppi_shm_rail *rail, struct ppi_event *events, int most)
{
    run_busy_links(rail);
    int count = 0;
    for (struct transfer *transfer; count < most && (transfer = ppi_list_pop(&rail->finished));) {
        events[count++] =
            (struct ppi_event){transfer->succeeded ? PPI_EVENT_DONE : PPI_EVENT_FAILED,
                               .operation = transfer->operation};
        free(transfer);
    }
    return count;
}
