/* Each lane keeps only one cause and a count, so any number of failures takes no memory. */
#include "core/parcels/async_error.h"

#include <inttypes.h>

#include "base/error.h"
#include "core/link/peer_loss.h"
#include "core/state/threads/lock.h"

static void merge(struct ppi_async_error *into, struct ppi_async_error more)
{
    const uint64_t count = into->count + more.count;
    if (into->count == 0 || (more.status == PP_ERR_ACCESS && into->status != PP_ERR_ACCESS))
        *into = more;
    into->count = count;
}

static struct ppi_error describe(const struct ppi_peer *peer, pp_status status)
{
    struct ppi_error error;
    ppi_describe_failure(peer, status, &error);
    ppi_error_set(&error, "%s with no `done` failed: %s",
                  status == PP_ERR_ACCESS ? "an access" : "a transfer", error.text);
    return error;
}

void ppi_async_error_note(struct ppi_peer *peer, pp_status status)
{
    const struct ppi_error error = describe(peer, status);
    ppi_log(&peer->lane->job->log, PP_LOG_ERROR, "%s", error.text);
    /* Later parcels would overtake the parcel that had no memory, so the peer is lost at once. */
    if (status == PP_ERR_MEMORY)
        ppi_peer_lose(peer, status, error.text);
    else
        merge(&peer->lane->async_error, (struct ppi_async_error){status, error, 1});
}

pp_status ppi_async_error_take(const struct ppi_job *job)
{
    struct ppi_async_error error = {0};
    for (int i = 0; i < job->lane_count; i++) {
        pp_port *lane = job->lanes[i];
        ppi_lock(lane);
        merge(&error, lane->async_error);
        lane->async_error = (struct ppi_async_error){0};
        ppi_unlock(lane);
    }
    if (error.count == 0)
        return PP_OK;
    return ppi_fail(error.status, "%s: %s (%" PRIu64 " failed in all)", ppi_quiescing_function(job),
                    error.cause.text, error.count);
}
