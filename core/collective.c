/* pp_barrier and pp_quiesce, on a sum by recursive doubling. */
#include "core/collective.h"

#include "core/errand.h"
#include "core/error.h"
#include "core/flush.h"
#include "core/inbox.h"
#include "core/mail.h"
#include "core/progress.h"
#include "core/wait.h"

static pp_status add_from(const struct ppi_mailing *mailing, int rank, uint64_t *values,
                          size_t count)
{
    struct ppi_arrival *letter;
    pp_status status = ppi_mail_receive(mailing, rank, &letter);
    if (status != PP_OK)
        return status;
    pp_chunk theirs = ppi_mail_content(letter);
    if (theirs.size != count * sizeof *values)
        status = ppi_fail(PP_ERR_STATE,
                          "rank %d is in another collective than this rank; every "
                          "rank must call the same ones, in one order",
                          rank);
    for (size_t i = 0; i < count && status == PP_OK; i++)
        values[i] += ((const uint64_t *)theirs.data)[i];
    ppi_mail_release(mailing, letter);
    return status;
}

/* Replaces each value with its sum over all ranks. With none, it is a barrier. */
static pp_status sum(pp_port *lane, uint64_t *values, size_t count)
{
    if (lane->first_lost)
        return ppi_peer_fail(lane->first_lost);
    const struct ppi_mailing mailing = ppi_mail_begin(lane);
    const int rank = lane->job->rank, size = lane->job->size;
    const size_t bytes = count * sizeof *values;

    /* The ranks below a power of two double. Each one above has a partner there do it for it. */
    const int doubling = 1 << (31 - __builtin_clz((unsigned)size));
    const int partner = rank ^ doubling;
    if (rank >= doubling) {
        pp_status status = ppi_mail_send(&mailing, partner, values, bytes);
        for (size_t i = 0; i < count; i++)
            values[i] = 0;
        return status == PP_OK ? add_from(&mailing, partner, values, count) : status;
    }

    pp_status status = partner < size ? add_from(&mailing, partner, values, count) : PP_OK;
    for (int distance = 1; distance < doubling && status == PP_OK; distance *= 2) {
        status = ppi_mail_send(&mailing, rank ^ distance, values, bytes);
        if (status == PP_OK)
            status = add_from(&mailing, rank ^ distance, values, count);
    }
    if (status == PP_OK && partner < size)
        status = ppi_mail_send(&mailing, partner, values, bytes);
    return status;
}

pp_status pp_barrier(pp_port *port)
{
    pp_status status = ppi_require_may_block(port, "pp_barrier");
    return status == PP_OK ? sum(port, NULL, 0) : status;
}

/* A rank at rest can be stirred only by a parcel, which the counts reveal. */
static bool is_at_rest(void *context)
{
    const struct ppi_job *job = context;
    for (int i = 0; i < job->lane_count; i++) {
        const pp_port *lane = job->lanes[i];
        if (!ppi_list_is_empty(&lane->completions) || ppi_has_errands(lane))
            return false;
        PPI_EACH (struct ppi_list, node, &lane->all_peers) {
            const struct ppi_peer *peer = PPI_OWNER(node, struct ppi_peer, lane_node);
            if (!ppi_peer_is_flushed(peer) || !ppi_inbox_is_empty(peer))
                return false;
        }
    }
    return true;
}

static pp_status check_no_loss(const struct ppi_job *job)
{
    for (int i = 0; i < job->lane_count; i++)
        if (job->lanes[i]->first_lost)
            return ppi_peer_fail(job->lanes[i]->first_lost);
    return PP_OK;
}

/* The ranks count at different moments, so one count may balance by chance. Two that agree have a
 * moment between them at which nothing was under way. */
static pp_status count_until_steady(struct ppi_job *job)
{
    enum { SENT, HANDLED };
    for (uint64_t earlier = UINT64_MAX;;) {
        ppi_block(job->lanes[0], is_at_rest, job);
        uint64_t totals[] = {
            [SENT] = ppi_job_total(job, PPI_PARCELS_SENT) + ppi_job_total(job, PPI_OWN_SENT),
            [HANDLED] =
                ppi_job_total(job, PPI_PARCELS_HANDLED) + ppi_job_total(job, PPI_OWN_HANDLED),
        };
        pp_status status = check_no_loss(job);
        if (status == PP_OK)
            status = sum(job->lanes[0], totals, 2);
        if (status != PP_OK || (totals[SENT] == earlier && totals[HANDLED] == earlier))
            return status;
        earlier = totals[HANDLED];
        /* Where a sum needs no letter, nothing above has made progress. */
        for (int i = 0; i < job->lane_count; i++)
            ppi_pass(job->lanes[i]);
    }
}

pp_status ppi_quiesce(struct ppi_job *job)
{
    job->lanes[0]->drives_all = true;
    pp_status status = count_until_steady(job);
    job->lanes[0]->drives_all = false;
    return status;
}

pp_status pp_quiesce(pp_port *port)
{
    pp_status status = ppi_require_may_block(port, "pp_quiesce");
    return status == PP_OK ? ppi_quiesce(port->job) : status;
}
