/* pp_register_queued and pp_take. Small parcels wait in the queue as bare bodies, and become
 * pp_parcels only when they are taken. Any other parcel is kept when it arrives. */
#include "core/parcels/receive/queue.h"

#include "core/link/peer_loss.h"
#include "core/parcels/receive/keep.h"
#include "core/parcels/receive/slab.h"
#include "core/state/threads/lock.h"

/* A lone parcel that is longer than this is kept, which copies it once. A body in a segment
 * is copied again, into a slab, when it is taken. */
enum { MOST_COPIED = 512 };
/* The parcels of a lost client cannot be held back, so they enter a full queue. Past this many
 * bytes of them, the port refuses new clients, or clients that come and go could add any amount. */
enum { MOST_OVERFLOW = 32 * PPI_MIB };
enum { MOST_BYTES = 16 * PPI_MIB, SEGMENT_SIZE = 16 * PPI_KIB };

/* Either `count` bodies follow, or an entry with a count of 0 is followed by a kept parcel's
 * address. */
struct entry {
    int source;
    pp_action action;
    uint32_t size, count;
};

/* Holds consecutive entries. */
struct segment {
    struct ppi_list node;
    size_t start, end; /* The entries that are yet to be taken, as offsets in `bytes`. */
    _Alignas(PPI_ALIGNMENT) uint8_t bytes[];
};

void ppi_queue_init(struct ppi_queue *queue)
{
    PPI_INIT_LISTS(&queue->segments, &queue->waiters);
}

void ppi_queue_free(pp_port *lane)
{
    for (struct segment *segment; (segment = ppi_list_pop(&lane->queue.segments));)
        ppi_pool_give(&lane->pool, segment, SEGMENT_SIZE);
}

static uint64_t limit_of(const pp_port *lane)
{
    return ppi_min(MOST_BYTES, lane->job->receive_budget);
}

/* ---- Adding ---- */

static void set_overflow(pp_port *lane, uint64_t overflow)
{
    lane->job->overflowing_queues +=
        (overflow > MOST_OVERFLOW) - (lane->queue.overflow > MOST_OVERFLOW);
    lane->queue.overflow = overflow;
}

/* The content takes `room` bytes with its padding. `charge` is what the entry adds to the queue's
 * bytes. Returns false if memory has run out. */
static bool add(pp_port *lane, struct entry entry, const void *content, size_t size, size_t room,
                uint64_t charge)
{
    struct ppi_queue *queue = &lane->queue;
    struct segment *last = ppi_list_last(&queue->segments);
    const size_t length = sizeof entry + room;
    if (!last || sizeof *last + last->end + length > SEGMENT_SIZE) {
        last = ppi_pool_take(&lane->pool, SEGMENT_SIZE);
        if (!last)
            return false;
        last->start = last->end = 0;
        ppi_list_append(&queue->segments, &last->node);
    }
    ppi_copy(mempcpy(last->bytes + last->end, &entry, sizeof entry), content, size);
    last->end += length;
    queue->bytes += charge;
    if (PPI_UNLIKELY(queue->is_full) && ppi_is_client(lane->handling_peer) &&
        !ppi_peer_is_active(lane->handling_peer))
        set_overflow(lane, queue->overflow + charge);
    queue->is_full |= queue->bytes >= limit_of(lane);
    return true;
}

static uint64_t charge_for_kept(const pp_parcel *parcel)
{
    return sizeof(struct ppi_arrival) + ppi_kept_size(parcel);
}

static void queue_run(pp_port *lane, const pp_parcel *first, size_t count, size_t stride,
                      void *user)
{
    (void)user;
    const struct entry entry = {first->source, first->action, (uint32_t)first->size,
                                (uint32_t)count};
    ppi_lock(lane);
    /* The last body's padding may be missing from its frame. */
    if (!add(lane, entry, first->data, (count - 1) * stride + first->size, count * stride,
             sizeof entry + count * stride))
        ppi_peer_lose_for_memory(lane->handling_peer);
    ppi_unlock_quietly(lane);
}

static void queue_parcel(pp_port *lane, const pp_parcel *parcel, void *user)
{
    if (parcel->size <= MOST_COPIED && parcel->chunk_count == 0 && !lane->handling_call &&
        parcel->status == PP_OK) {
        queue_run(lane, parcel, 1, ppi_stride(parcel->size), user);
        return;
    }
    ppi_lock(lane);
    const pp_parcel *kept = ppi_keep_current(lane);
    if (!kept || !add(lane, (struct entry){0}, &kept, sizeof(void *), sizeof(void *),
                      charge_for_kept(kept))) {
        ppi_peer_lose_for_memory(lane->handling_peer);
        pp_release(lane, kept);
    }
    ppi_unlock_quietly(lane);
}

pp_status pp_register_queued(pp_port *port, const char *name, pp_action *action)
{
    const struct ppi_action queued = {queue_parcel, NULL, queue_run, .name = name,
                                      .is_queued = true};
    return ppi_actions_register(port, queued, "pp_register_queued", action);
}

/* ---- Taking ---- */

/* Takes parcels of the segment's first entry. Returns 0 if memory has run out. */
static size_t take_from(pp_port *lane, struct segment *segment, const pp_parcel **parcels,
                        size_t most)
{
    struct entry entry;
    const uint8_t *content = segment->bytes + segment->start + sizeof entry;
    memcpy(&entry, content - sizeof entry, sizeof entry);
    if (entry.count == 0) {
        memcpy(parcels, content, sizeof(void *));
        segment->start += sizeof entry + sizeof(void *);
        lane->queue.bytes -= charge_for_kept(parcels[0]);
        return 1;
    }
    const pp_parcel model = {PP_OK, entry.source, entry.action, content, entry.size, NULL, 0, NULL};
    const size_t count = ppi_slabs_fill(&lane->slabs, &model, ppi_min(entry.count, most), parcels);
    entry.count -= (uint32_t)count;
    const size_t taken = count * ppi_stride(entry.size) + (entry.count == 0 ? sizeof entry : 0);
    segment->start += taken;
    lane->queue.bytes -= taken;
    /* The entry moves up to its remaining bodies, over the bodies that were taken. */
    if (entry.count > 0)
        memcpy(segment->bytes + segment->start, &entry, sizeof entry);
    return count;
}

void ppi_queue_resume_waiters(pp_port *lane)
{
    /* The peer that goes first may fill the queue by itself, so the peers take turns at that. */
    struct ppi_list *waiters = &lane->queue.waiters;
    if (!ppi_list_is_empty(waiters))
        ppi_list_move(waiters, waiters->next);
    for (struct ppi_list *node; (node = ppi_list_pop(waiters));)
        ppi_peer_schedule(PPI_OWNER(node, struct ppi_peer, inbox.queue_node));
}

int pp_take(pp_port *port, const pp_parcel **parcels, int most)
{
    if (!port || !parcels || most <= 0)
        return 0;
    struct ppi_queue *queue = &port->queue;
    size_t count = 0, more = 1;
    ppi_lock(port);
    for (struct segment *first;
         count < (size_t)most && more > 0 && (first = ppi_list_first(&queue->segments));) {
        more = take_from(port, first, parcels + count, (size_t)most - count);
        count += more;
        if (first->start == first->end)
            ppi_pool_give(&port->pool, ppi_list_pop(&queue->segments), SEGMENT_SIZE);
    }
    if (count == 0)
        ppi_slabs_sweep(&port->slabs);
    if (PPI_LIKELY(!queue->is_full || queue->bytes > limit_of(port) / 2)) {
        ppi_unlock_quietly(port);
        return (int)count;
    }
    queue->is_full = false;
    set_overflow(port, 0);
    ppi_queue_resume_waiters(port);
    ppi_note_wakeup(port);
    ppi_unlock(port);
    return (int)count;
}
