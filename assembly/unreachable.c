/* Tells the user why ranks fall back from RDMA, or cannot be connected at all. */
#include "assembly/unreachable.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/link/routes/address_table.h"

/* What each rank tells the others when every provider has been tried. */
struct report {
    int32_t unreached; /* The lowest rank that it cannot reach, or -1. */
    char providers[sizeof(struct ppi_provider_text)];
    char lack[240]; /* A clause on the setting or the missing device that may be the cause. */
};

pp_status ppi_unreachable_fail(const struct ppi_unreachable *unreachable)
{
    const struct ppi_job *job = unreachable->job;
    const struct ppi_settings *settings = &job->settings;
    struct report mine = {.unreached = unreachable->rank};
    snprintf(mine.providers, sizeof mine.providers, "%s",
             ppi_provider_list_text(&settings->providers).text);
    if (ppi_affinity_kind(settings->peer_affinity) != PPI_PAIR_ANY)
        snprintf(mine.lack, sizeof mine.lack, ", peer_affinity=%.100s", settings->peer_affinity);
    for (const struct ppi_address_table *table = job->address_tables;
         table < job->address_tables + job->address_table_count && !*mine.lack; table++)
        if (*table->lack.text)
            snprintf(mine.lack, sizeof mine.lack, ", but for %s %.200s",
                     ppi_provider_names[table->provider], table->lack.text);

    void *gathered;
    pp_status status =
        ppi_agreement_allgather(unreachable->agreement, &mine, sizeof mine, &gathered);
    const struct report *all = gathered;
    int from = 0;
    while (status == PP_OK && from + 1 < unreachable->agreement->size && all[from].unreached < 0)
        from++;
    if (status == PP_OK) {
        const unsigned to = (unsigned)all[from].unreached % (unsigned)unreachable->agreement->size;
        const int list = sizeof mine.providers, lack = sizeof mine.lack;
        status = ppi_fail(PP_ERR_PROVIDER,
                          "no provider joins rank %d (provider=%.*s%.*s) and rank %u "
                          "(provider=%.*s%.*s); shm works only within a host, and the others "
                          "between two ranks that list them and have devices that pair up",
                          from, list, all[from].providers, lack, all[from].lack, to, list,
                          all[to].providers, lack, all[to].lack);
    }
    free(gathered);
    return status;
}

/* Says why RDMA does not connect this rank to the rank that it has not reached. */
static struct ppi_error no_rdma_text(const struct ppi_unreachable *unreachable)
{
    const struct ppi_job *job = unreachable->job;
    const struct ppi_address_table *rdma = unreachable->rdma;
    const struct ppi_provider_text provider =
        ppi_provider_text(&job->settings.providers, rdma->provider);
    const char *name = provider.text;
    const int rank = unreachable->rank;
    struct ppi_error out;
    if (rdma->rail_count == 0)
        ppi_error_set(&out, "rank %d cannot use %s: %.300s", job->rank, name, rdma->lack.text);
    else if (ppi_address_table_nic_count(rdma, rank) == 0)
        ppi_error_set(&out, "rank %d has no RDMA device, or its settings leave %s out", rank, name);
    else
        ppi_error_set(
            &out,
            "no RDMA device of rank %d pairs with one of rank %d (both must be RoCE, or both "
            "InfiniBand, with IPoIB on both or on neither)",
            job->rank, rank);
    return out;
}

pp_status ppi_unreachable_allow_fallback(const struct ppi_unreachable *unreachable,
                                         struct ppi_error *warning)
{
    const struct ppi_settings *settings = &unreachable->job->settings;
    const bool falls_back = settings->providers.is_auto && unreachable->rank >= 0;
    pp_status status = PP_OK;
    if (falls_back && !settings->tcp_fallback)
        status = ppi_fail(PP_ERR_PROVIDER,
                          "there is no RDMA path to rank %d, and tcp_fallback is off: %s",
                          unreachable->rank, no_rdma_text(unreachable).text);
    /* The first rank with the highest priority logs the warning. */
    uint32_t priority = 0;
    if (falls_back && !settings->disable_verbs && settings->log >= PP_LOG_WARN)
        priority = unreachable->rdma->rail_count == 0 ? 2 : 1;
    status = ppi_agree(unreachable->agreement, status, &priority);
    if (status == PP_OK && priority > 0 &&
        ppi_agreement_first_rank_with(unreachable->agreement, priority) == unreachable->job->rank)
        *warning = no_rdma_text(unreachable);
    return status;
}
