/* pp_barrier, on a sum by recursive doubling. */
#include "core/collective.h"

#include "core/errand.h"
#include "core/error.h"
#include "core/flush.h"
#include "core/inbox.h"
#include "core/lock.h"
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

pp_status ppi_sum(pp_port *lane, uint64_t *values, size_t count)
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
    if (status != PP_OK)
        return status;
    ppi_lock(port);
    return ppi_unlock_with(port, ppi_sum(port, NULL, 0));
}
