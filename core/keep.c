/* pp_keep and pp_release. A kept parcel leaves its lane, its credits and the budget behind.
 *
 * Kept parcels are found by their address, so one that is not kept is an error and not a crash.
 * Each lane has its own table, whose lock another thread takes only for a parcel of that lane, or
 * on its way to one. */
#include "core/keep.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/lock.h"
#include "core/reply.h"

enum { FEWEST_BUCKETS = 64 };

static struct ppi_arrival **bucket_of(const struct ppi_kept *kept, const pp_parcel *parcel)
{
    /* Only the megabytes are scattered. Parcels that were kept one after another then have buckets
     * side by side, which the cache likes, and are too large to share one. */
    uintptr_t address = (uintptr_t)parcel;
    uint64_t hash = address / 256 + (address / PPI_MIB * UINT64_C(0x9e3779b97f4a7c15) >> 32);
    return &kept->buckets[hash & (kept->bucket_count - 1)];
}

/* The pointer to its arrival, or NULL if it is not kept. */
static struct ppi_arrival **find(const struct ppi_kept *kept, const pp_parcel *parcel)
{
    if (kept->count == 0)
        return NULL;
    struct ppi_arrival **link = bucket_of(kept, parcel);
    while (*link && &(*link)->parcel != parcel)
        link = &(*link)->next_kept;
    return *link ? link : NULL;
}

/* Looks in the lane's own table first. Returns the table that has it, locked, or NULL. */
static struct ppi_kept *find_and_lock(pp_port *lane, const pp_parcel *parcel,
                                      struct ppi_arrival ***link)
{
    const struct ppi_job *job = lane->job;
    for (int i = 0; i < job->lane_count; i++) {
        struct ppi_kept *kept = &job->lanes[(lane->index + i) % job->lane_count]->kept;
        pthread_mutex_lock(&kept->lock);
        *link = find(kept, parcel);
        if (*link)
            return kept;
        pthread_mutex_unlock(&kept->lock);
    }
    return NULL;
}

static void link_in(struct ppi_kept *kept, struct ppi_arrival *arrival)
{
    struct ppi_arrival **bucket = bucket_of(kept, &arrival->parcel);
    arrival->next_kept = *bucket;
    *bucket = arrival;
}

static bool make_room(struct ppi_kept *kept)
{
    if (kept->count < kept->bucket_count)
        return true;
    size_t old_count = kept->bucket_count, new_count = ppi_max(FEWEST_BUCKETS, 2 * old_count);
    struct ppi_arrival **old = kept->buckets;
    struct ppi_arrival **buckets = calloc(new_count, sizeof(struct ppi_arrival *));
    if (!buckets)
        return false;
    kept->buckets = buckets;
    kept->bucket_count = new_count;
    for (size_t i = 0; i < old_count; i++)
        for (struct ppi_arrival *arrival = old[i], *next; arrival; arrival = next) {
            next = arrival->next_kept;
            link_in(kept, arrival);
        }
    free(old);
    return true;
}

/* A small parcel lies in a frame, which the link needs back. */
static struct ppi_arrival *copy_out_of_frame(pp_port *lane, const pp_parcel *parcel)
{
    const struct ppi_announcement sizes = {.head_size = parcel->size};
    struct ppi_arrival *copy = ppi_arrival_new(lane->peers[parcel->source], NULL, &sizes);
    if (!copy)
        return NULL;
    copy->head = ppi_pool_take(&lane->pool, parcel->size);
    if (!copy->head) {
        ppi_arrival_free(copy, &lane->pool);
        return NULL;
    }
    ppi_copy(copy->head, parcel->data, parcel->size);
    copy->parcel = *parcel;
    copy->parcel.data = copy->head;
    return copy;
}

/* Under the lock. */
static bool begin_keeping(pp_port *lane, struct ppi_arrival *arrival)
{
    struct ppi_kept *kept = &lane->kept;
    if (!make_room(kept))
        return false;
    link_in(kept, arrival);
    kept->count++;
    arrival->is_kept = true;
    /* A call is answered once, so its handler must not make a second copy. */
    if (lane->handling_call)
        lane->handling_arrival = arrival;
    arrival->unanswered = lane->handling_call;
    lane->handling_call = 0;
    /* The lane holds it too, as another thread may release it before the handler returns. */
    arrival->holders = arrival == lane->handling_arrival;
    return true;
}

/* NULL if memory has run out. */
static struct ppi_arrival *keep_current(pp_port *lane)
{
    struct ppi_arrival *arrival = lane->handling_arrival;
    if (!arrival)
        arrival = copy_out_of_frame(lane, lane->handling);
    if (!arrival)
        return NULL;

    pthread_mutex_lock(&lane->kept.lock);
    bool is_kept = arrival->is_kept || begin_keeping(lane, arrival);
    arrival->holders += is_kept;
    pthread_mutex_unlock(&lane->kept.lock);
    if (!is_kept && arrival != lane->handling_arrival)
        ppi_arrival_free(arrival, &lane->pool);
    return is_kept ? arrival : NULL;
}

static void refuse_and_free(pp_port *lane, struct ppi_errand *refusal)
{
    struct ppi_arrival *arrival = PPI_OWNER(refusal, struct ppi_arrival, refusal);
    ppi_refuse(arrival->peer, arrival->unanswered, PP_ERR_REFUSED);
    ppi_arrival_free(arrival, &lane->pool);
}

void ppi_keep_drop(pp_port *lane, const pp_parcel *parcel)
{
    struct ppi_arrival **link;
    struct ppi_kept *kept = find_and_lock(lane, parcel, &link);
    if (!kept)
        return;
    struct ppi_arrival *last = --(*link)->holders == 0 ? *link : NULL;
    if (last) {
        *link = last->next_kept;
        kept->count--;
    }
    pthread_mutex_unlock(&kept->lock);

    if (last && last->unanswered) {
        last->refusal.run = refuse_and_free;
        ppi_errand_post(last->peer->lane, &last->refusal);
    } else if (last) {
        ppi_arrival_free(last, NULL);
    }
}

void ppi_kept_free(struct ppi_kept *kept)
{
    for (size_t i = 0; i < kept->bucket_count; i++)
        for (struct ppi_arrival *arrival = kept->buckets[i], *next; arrival; arrival = next) {
            next = arrival->next_kept;
            ppi_arrival_free(arrival, NULL);
        }
    free(kept->buckets);
    pthread_mutex_destroy(&kept->lock);
}

struct ppi_arrival *ppi_keep_take_call(pp_port *lane, const pp_parcel *request, pp_call_id *call)
{
    struct ppi_arrival **link;
    struct ppi_kept *kept = find_and_lock(lane, request, &link);
    if (!kept)
        return NULL;
    struct ppi_arrival *arrival = *link;
    *call = arrival->unanswered;
    arrival->unanswered = 0;
    pthread_mutex_unlock(&kept->lock);
    return *call ? arrival : NULL;
}

void ppi_keep_return_call(struct ppi_arrival *arrival, pp_call_id call)
{
    struct ppi_kept *kept = &arrival->peer->lane->kept;
    pthread_mutex_lock(&kept->lock);
    arrival->unanswered = call;
    pthread_mutex_unlock(&kept->lock);
}

static bool keep_again(pp_port *lane, const pp_parcel *parcel)
{
    struct ppi_arrival **link;
    struct ppi_kept *kept = find_and_lock(lane, parcel, &link);
    if (!kept)
        return false;
    (*link)->holders++;
    pthread_mutex_unlock(&kept->lock);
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
        struct ppi_arrival *arrival = keep_current(lane);
        ppi_unlock(lane);
        if (!arrival)
            return ppi_out_of_memory("a kept parcel");
        *kept = &arrival->parcel;
        return PP_OK;
    }
    if (!keep_again(port, parcel))
        return ppi_fail(PP_ERR_STATE,
                        "pp_keep: that parcel is neither being handled on this thread "
                        "nor kept already; keep it from its handler");
    *kept = parcel;
    return PP_OK;
}

void pp_release(pp_port *port, const pp_parcel *kept)
{
    if (port && kept)
        ppi_keep_drop(port, kept);
}
