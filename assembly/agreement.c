/* Implements the agreement steps with the bootstrap's allgather. */
#include "assembly/agreement.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/bytes.h"
#include "base/error.h"

/* This rank's own record also comes back from the network. It is checked, because sizes and indexes
 * are derived from it. */
static pp_status allgather(const struct ppi_agreement *agreement, const void *mine, void *everyones,
                           size_t size)
{
    pp_status status = ppi_bootstrap_allgather(agreement->bootstrap, mine, everyones, size);
    if (status == PP_OK &&
        memcmp((char *)everyones + (size_t)agreement->rank * size, mine, size) != 0)
        return ppi_fail(PP_ERR_BOOTSTRAP,
                        "a start-up record of rank %d came back changed; run the same release of "
                        "parcelport on every host",
                        agreement->rank);
    return status;
}

pp_status ppi_agreement_allgather(const struct ppi_agreement *agreement, const void *mine,
                                  size_t size, void **everyones)
{
    *everyones = calloc((size_t)agreement->size, size);
    if (!*everyones)
        return ppi_out_of_memory("the ranks' addresses");
    return allgather(agreement, mine, *everyones, size);
}

/* Gathers the error messages after `rank` has failed. A rank that has failed itself keeps its
 * own. */
static pp_status share_failure(const struct ppi_agreement *agreement, int rank, pp_status ours)
{
    char mine[PPI_ERROR_SIZE / 2] = "";
    if (ours != PP_OK)
        snprintf(mine, sizeof mine, "%s", pp_last_error());
    void *messages;
    pp_status status = ppi_agreement_allgather(agreement, mine, sizeof mine, &messages);
    if (ours != PP_OK)
        status = ppi_fail(ours, "%s", mine);
    else if (status == PP_OK)
        status = ppi_fail(PP_ERR_BOOTSTRAP, "rank %d could not start: %.*s", rank, (int)sizeof mine,
                          (char *)messages + (size_t)rank * sizeof mine);
    free(messages);
    return status;
}

pp_status ppi_agree(const struct ppi_agreement *agreement, pp_status ours, uint32_t *number)
{
    const struct ppi_vote mine = {ours, *number};
    pp_status status = allgather(agreement, &mine, agreement->votes, sizeof mine);
    for (int rank = 0; rank < agreement->size && status == PP_OK; rank++) {
        if (agreement->votes[rank].status != PP_OK)
            return share_failure(agreement, rank, ours);
        *number = (uint32_t)ppi_max(*number, agreement->votes[rank].number);
    }
    return status;
}

int ppi_agreement_first_rank_with(const struct ppi_agreement *agreement, uint32_t number)
{
    int rank = 0;
    while (agreement->votes[rank].number != number)
        rank++;
    assert(rank < agreement->size);
    return rank;
}
