/* Queues pp_done callbacks, and runs them from progress. */
#include "core/state/completion.h"

#include "base/error.h"
#include "core/state/threads/lock.h"

struct ppi_completion *ppi_completion_new(struct ppi_peer *peer, pp_done done)
{
    struct ppi_completion *completion = ppi_pool_take(&peer->lane->pool, sizeof *completion);
    if (completion)
        *completion = (struct ppi_completion){.done = done, .peer = peer, .holders = 1};
    return completion;
}

void ppi_completion_free(struct ppi_completion *completion)
{
    if (completion)
        ppi_pool_give(&completion->peer->lane->pool, completion, sizeof *completion);
}

void ppi_completion_queue(struct ppi_completion *completion, pp_status status)
{
    if (!completion || --completion->holders > 0)
        return;
    completion->status = status;
    ppi_list_append(&completion->peer->lane->completions, &completion->node);
}

pp_status ppi_transfer_fail(const struct ppi_peer *peer, pp_status status)
{
    if (status == peer->failure)
        return ppi_peer_fail(peer);
    if (status == PP_ERR_ACCESS)
        return ppi_fail(status,
                        "rank %d has no such region; it was revoked, or the pp_remote is of "
                        "another job",
                        peer->rank);
    const char *reason = status == PP_ERR_LIMIT    ? "it is over that rank's max_parcel_size"
                         : status == PP_ERR_MEMORY ? "that rank has no memory for it"
                                                   : "its placer declined it";
    return ppi_fail(status, "rank %d did not take a transfer: %s", peer->rank, reason);
}

void ppi_completions_run(pp_port *lane)
{
    struct ppi_list due;
    ppi_list_init(&due);
    ppi_list_splice(&due, &lane->completions);
    for (struct ppi_completion *queued; (queued = ppi_list_pop(&due));) {
        struct ppi_completion completion = *queued;
        ppi_completion_free(queued);
        if (completion.status != PP_OK)
            ppi_transfer_fail(completion.peer, completion.status);
        ppi_begin_callback(lane);
        completion.done.call(lane, completion.status, completion.done.user);
        ppi_end_callback(lane);
        lane->events++;
    }
}

static void store_result(pp_port *lane, pp_status status, void *result)
{
    ppi_lock(lane);
    *(struct ppi_result *)result = (struct ppi_result){true, status};
    ppi_unlock(lane);
}

pp_done ppi_result_done(struct ppi_result *result)
{
    return (pp_done){store_result, result};
}

static bool is_known(void *result)
{
    return ((struct ppi_result *)result)->is_known;
}

void ppi_result_block(struct ppi_result *result, pp_port *lane, struct ppi_cause cause)
{
    ppi_block(lane, cause, is_known, result);
}

pp_status ppi_result_await(struct ppi_result *result, struct ppi_peer *peer, const char *caller)
{
    ppi_result_block(result, peer->lane, (struct ppi_cause){caller, peer});
    return result->status == PP_OK ? PP_OK : ppi_transfer_fail(peer, result->status);
}
