/* pp_keep and pp_release. A kept parcel leaves its lane, its credits and the budget behind. */
#include "core/keep.h"

#include "core/error.h"
#include "core/lock.h"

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

struct ppi_arrival *ppi_keep_current(pp_port *lane)
{
    struct ppi_arrival *arrival = lane->handling_arrival;
    if (!arrival)
        arrival = copy_out_of_frame(lane, lane->handling);
    if (!arrival)
        return NULL;

    pthread_mutex_lock(&lane->job->kept_lock);
    if (!arrival->is_kept) {
        arrival->is_kept = true;
        /* The lane holds it too, as another thread may release it before the handler returns. */
        arrival->holders = arrival == lane->handling_arrival;
        ppi_list_append(&lane->job->kept, &arrival->kept_node);
    }
    arrival->holders++;
    pthread_mutex_unlock(&lane->job->kept_lock);
    return arrival;
}

void ppi_keep_drop(struct ppi_job *job, struct ppi_arrival *arrival)
{
    pthread_mutex_lock(&job->kept_lock);
    bool is_last = --arrival->holders == 0;
    if (is_last)
        ppi_list_remove(&arrival->kept_node);
    pthread_mutex_unlock(&job->kept_lock);
    if (is_last)
        ppi_arrival_free(arrival, NULL);
}

void ppi_keep_drop_all(struct ppi_job *job)
{
    for (struct ppi_list *node; (node = ppi_list_pop(&job->kept));)
        ppi_arrival_free(PPI_OWNER(node, struct ppi_arrival, kept_node), NULL);
}

static bool keep_again(struct ppi_job *job, const pp_parcel *parcel)
{
    bool found = false;
    pthread_mutex_lock(&job->kept_lock);
    for (struct ppi_list *node = job->kept.previous; node != &job->kept && !found;
         node = node->previous) {
        struct ppi_arrival *arrival = PPI_OWNER(node, struct ppi_arrival, kept_node);
        found = &arrival->parcel == parcel;
        arrival->holders += found;
    }
    pthread_mutex_unlock(&job->kept_lock);
    return found;
}

pp_status pp_keep(pp_port *port, const pp_parcel *parcel, const pp_parcel **kept)
{
    if (!port || !parcel || !kept)
        return ppi_fail(PP_ERR_ARGUMENT,
                        "pp_keep needs a port, a parcel and a place for the result");
    pp_port *lane = ppi_running_lane;
    if (lane && lane->job == port->job && lane->handling == parcel) {
        ppi_lock(lane);
        struct ppi_arrival *arrival = ppi_keep_current(lane);
        ppi_unlock(lane);
        if (!arrival)
            return ppi_out_of_memory("a kept parcel");
        *kept = &arrival->parcel;
        return PP_OK;
    }
    if (!keep_again(port->job, parcel))
        return ppi_fail(PP_ERR_STATE,
                        "pp_keep: that parcel is neither being handled on this thread "
                        "nor kept already; keep it from its handler");
    *kept = parcel;
    return PP_OK;
}

void pp_release(pp_port *port, const pp_parcel *kept)
{
    if (port && kept)
        ppi_keep_drop(port->job, PPI_OWNER(kept, struct ppi_arrival, parcel));
}
