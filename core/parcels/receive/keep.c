/* pp_keep and pp_release. A kept parcel is reference counted, and holds no credits or budget.
 *
 * Kept parcels are looked up by address, so passing a parcel that is not kept is an error and not a
 * crash. Each lane has its own table. Another thread takes a table's lock only while it searches
 * for a parcel that is not in its own lane's table. */
#include "core/parcels/receive/keep.h"

#include "base/error.h"
#include "core/parcels/receive/refusal.h"
#include "core/parcels/receive/slab.h"
#include "core/state/threads/lock.h"

enum { SPACING = 256, BUCKET_BITS = 27 };
static_assert(sizeof(struct ppi_arrival) >= SPACING, "no two arrivals have one key");

/* Only the number of the megabyte is hashed. Parcels that were kept one after another then have
 * adjacent buckets, which saves cache misses. */
static uint64_t key_of(const pp_parcel *parcel)
{
    const uint64_t address = (uintptr_t)parcel, megabyte = address / PPI_MIB;
    return megabyte << BUCKET_BITS |
           (address / SPACING + ppi_scatter(megabyte)) % (UINT64_C(1) << BUCKET_BITS);
}

/* A kept parcel takes this lock several times, for a few instructions each. A mutex would cost
 * twice as many locked instructions. */
static void lock_table(struct ppi_kept *kept)
{
    for (unsigned steps = 0;
         atomic_exchange_explicit(&kept->is_locked, true, memory_order_acquire);)
        ppi_back_off(&steps);
}

static void unlock_table(struct ppi_kept *kept)
{
    atomic_store_explicit(&kept->is_locked, false, memory_order_release);
}

/* Searches the lane's own table first. If the parcel is found, `*kept` is its table, which is left
 * locked. */
static struct ppi_arrival *find_and_lock(pp_port *lane, const pp_parcel *parcel,
                                         struct ppi_kept **kept)
{
    const struct ppi_job *job = lane->job;
    for (int i = 0; i < job->lane_count; i++) {
        *kept = &(i == 0 ? lane : job->lanes[(lane->index + i) % job->lane_count])->kept;
        lock_table(*kept);
        struct ppi_entry *entry = ppi_table_find(&(*kept)->table, key_of(parcel));
        if (entry && &PPI_OWNER(entry, struct ppi_arrival, entry)->parcel == parcel)
            return PPI_OWNER(entry, struct ppi_arrival, entry);
        unlock_table(*kept);
    }
    return NULL;
}

/* Copies a small body out of its frame, which the link needs back. Any chunks were placed in the
 * program's memory, so only their list is copied. */
static struct ppi_arrival *copy_out_of_frame(pp_port *lane, const pp_parcel *parcel)
{
    const struct ppi_announcement sizes = {.packed_size = parcel->size,
                                           .chunk_count = (uint32_t)parcel->chunk_count};
    const size_t list_size = parcel->chunk_count * sizeof(pp_chunk);
    ppi_kept_recycle(lane);
    struct ppi_arrival *copy = ppi_arrival_new(lane->handling_peer, NULL, &sizes);
    if (!copy)
        return NULL;
    copy->packed = ppi_pool_take(&lane->pool, parcel->size);
    copy->chunks = list_size > 0 ? ppi_pool_take(&lane->pool, list_size) : NULL;
    if (!copy->packed || (list_size > 0 && !copy->chunks)) {
        ppi_arrival_free(copy, &lane->pool);
        return NULL;
    }
    ppi_copy(copy->packed, parcel->data, parcel->size);
    ppi_copy(copy->chunks, parcel->chunks, list_size);
    copy->parcel = *parcel;
    copy->parcel.chunks = copy->chunks;
    copy->parcel.data = copy->packed;
    return copy;
}

/* The caller holds the lock of the lane's table. */
static bool begin_keeping(pp_port *lane, struct ppi_arrival *arrival)
{
    arrival->entry.key = key_of(&arrival->parcel);
    if (!ppi_table_add(&lane->kept.table, &arrival->entry))
        return false;
    arrival->is_kept = true;
    /* A call is answered once, so its handler must not make a second copy. */
    if (lane->handling_call)
        lane->handling_arrival = arrival;
    arrival->unanswered = lane->handling_call;
    arrival->holds_peer = lane->handling_call != 0;
    if (arrival->holds_peer)
        ppi_peer_hold(arrival->peer);
    lane->handling_call = 0;
    /* The lane holds a reference too, as another thread may release the parcel before the handler
     * returns. */
    arrival->is_held_by_lane = arrival == lane->handling_arrival;
    return true;
}

const pp_parcel *ppi_keep_current(pp_port *lane)
{
    struct ppi_arrival *arrival = lane->handling_arrival;
    if (!arrival)
        arrival = copy_out_of_frame(lane, lane->handling);
    if (!arrival)
        return NULL;

    lock_table(&lane->kept);
    bool is_kept = arrival->is_kept || begin_keeping(lane, arrival);
    arrival->keeps += is_kept;
    unlock_table(&lane->kept);
    if (!is_kept && arrival != lane->handling_arrival)
        ppi_arrival_free(arrival, &lane->pool);
    return is_kept ? &arrival->parcel : NULL;
}

uint64_t ppi_kept_size(const pp_parcel *kept)
{
    const struct ppi_announcement *announced =
        &PPI_OWNER(kept, struct ppi_arrival, parcel)->announced;
    return ppi_max(announced->payload_size, announced->packed_size);
}

static void refuse_and_free(pp_port *lane, struct ppi_work_item *refusal)
{
    struct ppi_arrival *arrival = PPI_OWNER(refusal, struct ppi_arrival, refusal);
    ppi_refuse(arrival->peer, arrival->unanswered, PP_ERR_REFUSED);
    ppi_peer_drop(arrival->peer);
    ppi_arrival_free(arrival, &lane->pool);
}

/* Any thread may release a parcel, but only the lane may use its pool. So the parcel waits on a
 * list, unless the pool would not take it anyway. The caller holds the lock of the table. */
static bool leave_for_lane(struct ppi_kept *kept, struct ppi_arrival *arrival)
{
    const uint64_t size =
        sizeof *arrival + arrival->announced.packed_size + arrival->announced.landing_size;
    if (kept->released_bytes + size > PPI_OWNER(kept, pp_port, kept)->pool.large_limit)
        return false;
    kept->released_bytes += size;
    arrival->next_released = atomic_load_explicit(&kept->released, memory_order_relaxed);
    atomic_store_explicit(&kept->released, arrival, memory_order_relaxed);
    return true;
}

void ppi_kept_recycle_all(pp_port *lane)
{
    struct ppi_kept *kept = &lane->kept;
    lock_table(kept);
    struct ppi_arrival *arrival = atomic_load_explicit(&kept->released, memory_order_relaxed);
    atomic_store_explicit(&kept->released, NULL, memory_order_relaxed);
    kept->released_bytes = 0;
    unlock_table(kept);
    for (struct ppi_arrival *next; arrival; arrival = next) {
        next = arrival->next_released;
        ppi_arrival_free(arrival, &lane->pool);
    }
}

static void discard(const struct ppi_pool *pool, struct ppi_arrival *arrival)
{
    ppi_pool_discard(pool, arrival->packed, arrival->announced.packed_size);
    ppi_pool_discard(pool, arrival->landing, arrival->announced.landing_size);
    arrival->packed = arrival->landing = NULL;
    ppi_arrival_free(arrival, NULL);
}

enum holder { PROGRAM, LANE };

/* Drops one reference. Dropping the last frees the parcel, and refuses an unanswered call. */
static PPI_OUT_OF_LINE void drop_reference(pp_port *lane, const pp_parcel *parcel,
                                           enum holder holder)
{
    struct ppi_kept *kept;
    struct ppi_arrival *arrival = find_and_lock(lane, parcel, &kept);
    if (!arrival)
        return;
    if (holder == LANE)
        arrival->is_held_by_lane = false;
    else if (arrival->keeps > 0)
        arrival->keeps--;
    const bool is_last = arrival->keeps == 0 && !arrival->is_held_by_lane;
    const bool is_refused = is_last && arrival->unanswered;
    if (is_last)
        ppi_table_remove(&kept->table, &arrival->entry);
    if (is_last && !is_refused && arrival->holds_peer)
        ppi_peer_drop(arrival->peer);
    const bool is_surplus = is_last && !is_refused && !leave_for_lane(kept, arrival);
    unlock_table(kept);

    if (is_refused) {
        arrival->refusal = (struct ppi_work_item){.run = refuse_and_free, .only_sends = true};
        ppi_work_item_post(arrival->peer->lane, &arrival->refusal);
    } else if (is_surplus) {
        discard(&lane->pool, arrival);
    }
}

void ppi_keep_end_handling(struct ppi_arrival *arrival)
{
    drop_reference(arrival->peer->lane, &arrival->parcel, LANE);
}

void ppi_kept_free(pp_port *lane)
{
    struct ppi_kept *kept = &lane->kept;
    ppi_kept_recycle(lane);
    for (void *entry; (entry = ppi_table_drain(&kept->table));)
        ppi_arrival_free(PPI_OWNER(entry, struct ppi_arrival, entry), NULL);
}

bool ppi_keep_has_call(pp_port *lane, const pp_parcel *request)
{
    struct ppi_kept *kept;
    const struct ppi_arrival *arrival = find_and_lock(lane, request, &kept);
    if (!arrival)
        return false;
    const bool has_call = arrival->unanswered != 0;
    unlock_table(kept);
    return has_call;
}

struct ppi_arrival *ppi_keep_take_call(pp_port *lane, const pp_parcel *request, pp_call_id *call)
{
    struct ppi_kept *kept;
    struct ppi_arrival *arrival = find_and_lock(lane, request, &kept);
    if (!arrival)
        return NULL;
    *call = arrival->unanswered;
    arrival->unanswered = 0;
    unlock_table(kept);
    return *call ? arrival : NULL;
}

void ppi_keep_return_call(struct ppi_arrival *arrival, pp_call_id call)
{
    struct ppi_kept *kept = &arrival->peer->lane->kept;
    lock_table(kept);
    arrival->unanswered = call;
    unlock_table(kept);
}

static bool keep_again(pp_port *lane, const pp_parcel *parcel)
{
    struct ppi_slab_slot *slot = ppi_slab_slot_find(lane, parcel);
    if (slot) {
        slot->keeps++;
        return true;
    }
    struct ppi_kept *kept;
    struct ppi_arrival *arrival = find_and_lock(lane, parcel, &kept);
    if (!arrival)
        return false;
    arrival->keeps++;
    unlock_table(kept);
    return true;
}

pp_status pp_keep(pp_port *port, const pp_parcel *parcel, const pp_parcel **kept)
{
    if (!port || !parcel || !kept)
        return ppi_fail(PP_ERR_ARGUMENT,
                        "pp_keep needs a port, a parcel and a place for the result");
    pp_port *lane = ppi_running_lane;
    if (lane && lane->job == port->job && lane->handling == parcel) {
        ppi_lock(lane);
        parcel = ppi_keep_current(lane);
        ppi_unlock(lane);
        if (!parcel)
            return ppi_out_of_memory("a kept parcel");
    } else if (!keep_again(port, parcel)) {
        return ppi_fail(PP_ERR_STATE,
                        "pp_keep: that parcel is neither being handled on this thread "
                        "nor kept already; keep it from its handler");
    }
    *kept = parcel;
    return PP_OK;
}

void pp_release(pp_port *port, const pp_parcel *kept)
{
    if (!port || !kept)
        return;
    struct ppi_slab_slot *slot = ppi_slab_slot_find(port, kept);
    if (slot)
        ppi_slab_slot_release(slot);
    else
        drop_reference(port, kept, PROGRAM);
}
