/* Queues pp_done callbacks, and runs them from progress. */
#include "core/state/threads/completion.h"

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
    ppi_assert_locked(completion->peer->lane);
    completion->status = status;
    ppi_list_append(&completion->peer->lane->completions, &completion->node);
}

void ppi_completions_run(pp_port *lane)
{
    ppi_assert_locked(lane);
    assert(!ppi_is_postponing(lane));
    struct ppi_list due;
    ppi_list_init(&due);
    ppi_list_splice(&due, &lane->completions);
    for (struct ppi_completion *queued; (queued = ppi_list_pop(&due));) {
        struct ppi_completion completion = *queued;
        if (!completion.peer) {
            completion.done.call(lane, PP_OK, completion.done.user);
            continue;
        }
        ppi_completion_free(queued);
        if (completion.status != PP_OK)
            ppi_describe_failure(completion.peer, completion.status, ppi_thread_error());
        ppi_run_done(lane, completion.done, completion.status);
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

bool ppi_result_is_known(void *result)
{
    return ((struct ppi_result *)result)->is_known;
}
