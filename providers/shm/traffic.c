/* Sends and receives entries through the rings, and wakes a peer that sleeps.
 *
 * A rail polls only its active links. A link that has had no entry for a while becomes idle, and
 * its writer then rings the rail's doorbell. So a poll costs the same however many peers there are.
 * Before a rail sleeps it makes all links idle, and the first writer that rings the doorbell also
 * sends a byte on the socket.
 *
 * The cost of a short entry is that of moving its cache lines between two processors. So each end
 * prefetches the lines that it will probably need next, early and several at a time. */
#include <errno.h>

#include "providers/shm/shm.h"

enum { POLLS_UNTIL_IDLE = 4096 };

/* How many bytes are prefetched. A processor can have only a few cache misses outstanding. */
enum { MOST_AHEAD = PPI_KIB, AHEAD_OF_SLOTS = 5 * PPI_CACHE_LINE };

static void set(_Atomic uint32_t *flag, bool value)
{
    atomic_store_explicit(flag, value, memory_order_relaxed);
}

/* If the send fails, the socket is full of wake-ups or the peer is dead. Neither needs a retry. */
static void wake_peer_if(struct ppi_shm_link *link, _Atomic uint32_t *is_asleep)
{
    if (atomic_load(is_asleep) && atomic_exchange(is_asleep, 0))
        ppi_shm_send_message(link->socket, "", 1, NULL, 0);
}

/* Any peer of a rail can clear its doorbell. So on a service rail, the first entry on an idle link
 * is also announced on the link's own socket. */
static PPI_OUT_OF_LINE void ring_doorbell(struct ppi_shm_link *link)
{
    atomic_fetch_or(&link->their_doorbell->pending_bits, UINT64_C(1) << link->their_bit);
    wake_peer_if(link, link->link.rail->is_service ? &link->theirs->is_idle
                                                   : &link->their_doorbell->is_asleep);
}

static inline void finish_write(struct ppi_shm_link *link)
{
    link->link.slot = ppi_ring_slot(&link->writer);
    /* Either we see the flag, or the peer's deactivate() sees the entry. The fence can be over half
     * of a lone frame's cost, but without it wake-ups are lost. */
    ppi_shm_full_fence();
    if (PPI_UNLIKELY(atomic_load_explicit(&link->theirs->is_idle, memory_order_relaxed)))
        ring_doorbell(link);
}

bool ppi_shm_write_entry(struct ppi_shm_link *link, enum ppi_shm_entry_kind kind, const void *front,
                         size_t front_size, const void *back, size_t back_size)
{
    if (PPI_UNLIKELY(!ppi_ring_write(&link->writer, kind, front, front_size, back, back_size))) {
        ppi_list_move(&ppi_shm_rail_of(link->link.rail)->full, &link->full_node);
        return false;
    }
    finish_write(link);
    return true;
}

void ppi_shm_send_slot(struct ppi_link *base, size_t size)
{
    static_assert((int)PPI_SLOT_SIZE == PPI_RING_LINE, "a slot is one line");
    struct ppi_shm_link *link = ppi_shm_link_of(base);
    if (size > PPI_SLOT_SIZE) /* This lets the compiler drop the arithmetic on `size`. */
        __builtin_unreachable();
    ppi_ring_publish(&link->writer, PPI_SHM_FRAME, size);
    /* Prefetch these lines on every send, because a reader that has caught up takes them back. Skip
     * the very next line, which the reader polls before it handles this entry. */
    ppi_ring_prefetch_for_write(&link->writer, PPI_CACHE_LINE, AHEAD_OF_SLOTS);
    finish_write(link);
}

bool ppi_shm_send_parts(struct ppi_link *link, const void *front, size_t front_size,
                        const void *back, size_t back_size)
{
    return ppi_shm_write_entry(ppi_shm_link_of(link), PPI_SHM_FRAME, front, front_size, back,
                               back_size);
}

enum ppi_outcome ppi_shm_send(struct ppi_link *link, const void *frame, size_t size,
                              struct ppi_operation *operation)
{
    (void)operation;
    return ppi_shm_send_parts(link, NULL, 0, frame, size) ? PPI_COPIED : PPI_NO_ROOM;
}

static struct ppi_shm_link *link_at(struct ppi_list *poll_node)
{
    return PPI_OWNER(poll_node, struct ppi_shm_link, poll_node);
}

void ppi_shm_activate(struct ppi_shm_link *link)
{
    set(&link->ours->is_idle, false);
    link->idle_polls = 0;
    /* The link goes to the front, because the back is for the link that last had an entry. */
    ppi_list_remove(&link->poll_node);
    ppi_list_prepend(&ppi_shm_rail_of(link->link.rail)->active, &link->poll_node);
}

/* Makes a link idle. Returns false, and leaves the link active, if an entry arrived meanwhile. */
static bool deactivate(struct ppi_shm_rail *rail, struct ppi_shm_link *link)
{
    set(&link->ours->is_idle, true);
    ppi_shm_full_fence(); /* Either we see the entry, or the peer's finish_write() sees the flag. */
    if (!ppi_ring_is_empty(&link->reader)) {
        set(&link->ours->is_idle, false);
        return false;
    }
    ppi_list_move(&rail->idle[link->our_bit], &link->poll_node);
    return true;
}

static void activate_pending_links(struct ppi_shm_rail *rail)
{
    for (uint64_t bits = atomic_exchange(&rail->doorbell->pending_bits, 0); bits; bits &= bits - 1)
        PPI_EACH (struct ppi_list, node, &rail->idle[__builtin_ctzll(bits)])
            ppi_shm_activate(link_at(node));
}

static bool has_entries(const struct ppi_shm_link *link)
{
    return !ppi_ring_is_empty(&link->reader) && link->error != EPROTO;
}

/* Handles an entry that is not a frame. Returns where the next event goes, or NULL if the entry is
 * malformed. */
static struct ppi_event *take_other(const struct ppi_shm_link *link,
                                    const struct ppi_ring_entry *entry, struct ppi_event *next)
{
    if (entry->kind == PPI_SHM_LANDED && entry->size == sizeof(uint32_t)) {
        *next = (struct ppi_event){.kind = PPI_EVENT_LANDED,
                                   .tag = *(const uint32_t *)(const void *)entry->bytes,
                                   link->link.source};
        return next + 1;
    }
    const bool is_valid = entry->kind == PPI_SHM_BULK
                              ? ppi_shm_take_bulk(ppi_shm_rail_of(link->link.rail), entry)
                              : entry->kind == PPI_RING_SKIP;
    return is_valid ? next : NULL;
}

/* Prefetches on the guess that this exchange will be like the last one: the next entry also takes
 * `span` bytes, and our answer is as long as our last answer. */
static inline void note_drained(struct ppi_shm_rail *rail, struct ppi_shm_link *link, uint64_t span)
{
    const struct ppi_ring *reader = &link->reader, *writer = &link->writer;
    const uint64_t last_answer = writer->position - link->written_at_poll;
    ppi_ring_prefetch_for_write(writer, 0, PPI_CACHE_LINE);
    ppi_ring_prefetch_for_write(writer, PPI_CACHE_LINE, ppi_min(last_answer, MOST_AHEAD));
    /* This line is polled after the next entry is read and before its handler runs. */
    __builtin_prefetch(ppi_ring_word(reader, reader->position + span));

    link->written_at_poll = writer->position;
    link->idle_polls = 0;
    rail->drained = link;
    if (PPI_UNLIKELY(ppi_ring_has_space_to_free(reader)))
        rail->has_space_to_free = true;
}

static void fetch_start(const struct ppi_ring_entry *entry)
{
    for (size_t at = PPI_RING_LINE; at < ppi_min(entry->size, MOST_AHEAD); at += PPI_CACHE_LINE)
        __builtin_prefetch(entry->bytes + at);
}

/* Turns a link's entries into events. It takes at most a quarter of the ring, so that the writer
 * has room while the events are handled. */
static struct ppi_event *drain(struct ppi_shm_rail *rail, struct ppi_shm_link *link,
                               struct ppi_event *next, const struct ppi_event *end)
{
    struct ppi_ring *ring = &link->reader;
    const uint64_t stop = ring->position + ring->size / 4;
    struct ppi_ring_entry entry;
    do {
        const bool is_within = ppi_ring_read(ring, &entry);
        if (PPI_LIKELY(is_within && entry.kind == PPI_SHM_FRAME)) {
            fetch_start(&entry);
            *next++ = (struct ppi_event){PPI_EVENT_FRAME, entry.size, .frame = entry.bytes,
                                         link->link.source};
            continue;
        }
        struct ppi_event *after = is_within ? take_other(link, &entry, next) : NULL;
        if (!after) {
            errno = EPROTO;
            ppi_shm_go_down(link);
            break;
        }
        next = after;
    } while (next < end && ring->position < stop && !ppi_ring_is_empty(ring));
    note_drained(rail, link, ppi_ring_span(entry.size));
    return next;
}

static PPI_OUT_OF_LINE int poll_everything(struct ppi_shm_rail *rail, struct ppi_event *events,
                                           int most)
{
    struct ppi_event *next = events, *end = events + most;
    if (PPI_UNLIKELY(rail->is_armed)) {
        rail->is_armed = false;
        set(&rail->doorbell->is_asleep, false);
    }
    if (PPI_UNLIKELY(atomic_load_explicit(&rail->doorbell->pending_bits, memory_order_relaxed)))
        activate_pending_links(rail);
    if (PPI_UNLIKELY(!ppi_list_is_empty(&rail->busy) || !ppi_list_is_empty(&rail->finished)))
        next += ppi_shm_run_transfers(rail, events, most / 2);

    struct ppi_list *last_served = NULL;
    PPI_EACH (struct ppi_list, node, &rail->active) {
        struct ppi_shm_link *link = link_at(node);
        if (has_entries(link)) {
            next = drain(rail, link, next, end);
            last_served = node;
            if (next == end)
                break;
        } else if (node_next && ++link->idle_polls > POLLS_UNTIL_IDLE) {
            /* The last link stays active, so that a lone peer never pays for the doorbell. */
            deactivate(rail, link);
        }
    }
    /* The next poll starts after the link that was served last, so that no link starves. */
    if (last_served && last_served->next != &rail->active)
        ppi_list_move(last_served->next, &rail->active);
    if (last_served && next == events)
        ppi_shm_release(&rail->rail);
    return (int)(next - events);
}

static PPI_OUT_OF_LINE int poll_any_entries(struct ppi_shm_rail *rail, struct ppi_shm_link *link,
                                            struct ppi_event *events, int most)
{
    const int count = (int)(drain(rail, link, events, events + most) - events);
    if (count == 0)
        ppi_shm_release(&rail->rail);
    return count;
}

/* The fast path: takes consecutive frames of one line each, which need the fewest checks. */
static inline int poll_one(struct ppi_shm_rail *rail, struct ppi_shm_link *link,
                           struct ppi_event *events, int most)
{
    struct ppi_ring *ring = &link->reader;
    int count = 0;
    for (struct ppi_ring_entry entry;
         count < most && ppi_ring_read_line(ring, PPI_SHM_FRAME, &entry);)
        events[count++] = (struct ppi_event){PPI_EVENT_FRAME, entry.size, .frame = entry.bytes,
                                             link->link.source};
    if (PPI_UNLIKELY(count == 0))
        return poll_any_entries(rail, link, events, most);
    note_drained(rail, link, PPI_CACHE_LINE);
    return count;
}

/* Most polls find one active link, and nothing else to do. */
int ppi_shm_poll(struct ppi_rail *base, struct ppi_event *events, int most)
{
    struct ppi_shm_rail *rail = ppi_shm_rail_of(base);
    if (PPI_UNLIKELY(rail->is_armed || rail->active.next != rail->active.previous ||
                     ppi_list_is_empty(&rail->active) || !ppi_list_is_empty(&rail->busy) ||
                     !ppi_list_is_empty(&rail->finished) ||
                     atomic_load_explicit(&rail->doorbell->pending_bits, memory_order_relaxed)))
        return poll_everything(rail, events, most);
    struct ppi_shm_link *link = link_at(rail->active.next);
    return has_entries(link) ? poll_one(rail, link, events, most) : 0;
}

static PPI_OUT_OF_LINE void free_space(struct ppi_shm_rail *rail)
{
    rail->has_space_to_free = false;
    PPI_EACH (struct ppi_list, node, &rail->active) {
        struct ppi_shm_link *link = link_at(node);
        if (ppi_ring_free_space(&link->reader)) {
            /* Either we see the flag, or the peer's arm_for_room() sees the room. */
            ppi_shm_full_fence();
            wake_peer_if(link, &link->theirs->awaits_room);
        }
    }
}

void ppi_shm_release(struct ppi_rail *base)
{
    struct ppi_shm_rail *rail = ppi_shm_rail_of(base);
    struct ppi_shm_link *link = rail->drained;
    rail->drained = NULL;
    /* No handler has answered, so the program may be about to. Prefetch the line again, because a
     * peer on a nearby core has taken it back by now. */
    if (link && link->writer.position == link->written_at_poll)
        ppi_ring_prefetch_for_write(&link->writer, 0, PPI_CACHE_LINE);
    if (PPI_UNLIKELY(rail->has_space_to_free))
        free_space(rail);
}

/* Asks for a wake-up once the ring has room for the largest entry, which it is sure to have when
 * the reader has caught up. Returns false if it has that room already. */
static bool arm_for_room(struct ppi_shm_link *link)
{
    set(&link->ours->awaits_room, true);
    ppi_shm_full_fence(); /* Either we see the room, or the peer's free_space() sees the flag. */
    if (!ppi_ring_has_room(&link->writer, link->writer.size / 4))
        return true;
    ppi_list_remove(&link->full_node);
    return false;
}

bool ppi_shm_arm(struct ppi_rail *base)
{
    struct ppi_shm_rail *rail = ppi_shm_rail_of(base);
    if (rail->was_short_of_memory || !ppi_list_is_empty(&rail->finished) ||
        !ppi_list_is_empty(&rail->changed)) {
        rail->was_short_of_memory = false;
        return false;
    }
    bool may_sleep = true;
    PPI_EACH_BY (struct ppi_shm_link, link, &rail->full, full_node)
        may_sleep &= arm_for_room(link);
    PPI_EACH_BY (struct ppi_shm_link, link, &rail->busy, busy_node)
        may_sleep &= link->transfer_awaits_room && ppi_is_listed(&link->full_node);
    if (!may_sleep)
        return false;
    PPI_EACH (struct ppi_list, node, &rail->active)
        if (!deactivate(rail, link_at(node)))
            return false;
    rail->is_armed = true;
    atomic_store(&rail->doorbell->is_asleep, 1);
    return atomic_load(&rail->doorbell->pending_bits) == 0;
}
