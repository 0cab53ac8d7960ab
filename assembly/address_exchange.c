/* The address exchange, in which each rank learns how to reach every other rank.
 *
 * The ranks first gather each other's basic settings and locations. They then open one provider
 * after another, in order of preference, and gather its addresses. They stop as soon as every rank
 * reaches every other. So a job on one host stops after shm, and never loads libfabric. */
#include "assembly/address_exchange.h"

#include <stdlib.h>

#include "assembly/rails.h"
#include "assembly/unreachable.h"
#include "core/engine/life_cycle.h"
#include "core/link/routes/address_table.h"
#include "system/locality.h"
#include "system/numa.h"

/* What each rank tells the others first. The bootstrap has already refused any other wire
 * version. */
struct rank_info {
    uint32_t lanes;
    uint32_t providers;
    struct ppi_locality locality;
    int32_t numa_node; /* The node that the rank is bound to, or -1. */
    int32_t detected;  /* The provider that `auto` has added for the rank's fabric NICs, or 0. */
};
static_assert(sizeof(struct rank_info) == 64, "wire format");

struct exchange {
    struct ppi_job *job;
    struct ppi_agreement agreement;
    struct ppi_rail_config config;
    struct rank_info *ranks;
    struct ppi_unreachable unreachable;
    /* The lowest rank that has detected fabric NICs, and their provider. The provider is 0 if no
     * rank has. */
    int detector, detected;
};

static pp_status check_lanes(const struct exchange *exchange)
{
    const struct rank_info *ranks = exchange->ranks;
    for (int rank = 1; rank < exchange->config.size; rank++)
        if (ranks[rank].lanes != ranks[0].lanes)
            return ppi_fail(
                PP_ERR_CONFIG,
                "rank %d has lanes=%u, and rank 0 has lanes=%u; every rank needs the same", rank,
                ranks[rank].lanes, ranks[0].lanes);
    return PP_OK;
}

static void count_neighbour(struct ppi_position *position, bool is_lower)
{
    position->index += is_lower;
    position->count++;
}

static void note_rank(struct exchange *exchange, const struct rank_info *mine, int rank)
{
    const struct rank_info *theirs = &exchange->ranks[rank];
    struct ppi_rail_config *config = &exchange->config;
    if (!exchange->detected && theirs->detected > 0 && theirs->detected < ppi_provider_count &&
        ppi_provider_at(theirs->detected)->detect) {
        exchange->detector = rank;
        exchange->detected = theirs->detected;
    }
    if (!ppi_shares_network(&mine->locality, &theirs->locality))
        return;
    config->local_ranks++;
    count_neighbour(&config->neighbours.on_host, rank < config->rank);
    if (theirs->numa_node == mine->numa_node)
        count_neighbour(&config->neighbours.on_node, rank < config->rank);
}

/* Also counts the ranks on this host, and the threads that compete for this rank's processors. */
static pp_status gather_rank_infos(struct exchange *exchange)
{
    struct ppi_job *job = exchange->job;
    const int detected = ppi_rails_detect(&job->settings.providers);
    const struct rank_info mine = {(uint32_t)job->lane_count, job->settings.providers.mask,
                                   ppi_locality_here(), ppi_numa_node_here(), detected};
    void *ranks;
    pp_status status = ppi_agreement_allgather(&exchange->agreement, &mine, sizeof mine, &ranks);
    exchange->ranks = ranks;
    if (status != PP_OK)
        return status;

    unsigned threads = 0;
    for (int rank = 0; rank < exchange->config.size; rank++) {
        const struct ppi_locality *theirs = &exchange->ranks[rank].locality;
        note_rank(exchange, &mine, rank);
        threads += ppi_shares_cpus(&mine.locality, theirs)
                       ? mine.lanes + (unsigned)job->settings.progress_threads
                       : 0;
    }
    job->is_oversubscribed = threads > ppi_cpu_count(&mine.locality);
    return check_lanes(exchange);
}

/* Every entry of the table has room for the most rails and the longest address that any rank has.
 * `opened` is the status of opening this rank's rails. */
static pp_status agree_on_dimensions(const struct exchange *exchange,
                                     struct ppi_address_table *table, pp_status opened)
{
    const size_t address_size = ppi_rails_longest_address(exchange->job, table);
    uint32_t both = (uint32_t)address_size << 8 | (uint32_t)table->rail_count;
    pp_status status = ppi_agree(&exchange->agreement, opened, &both);
    if (status != PP_OK)
        return status;
    table->address_size = ppi_round_up(both >> 8, PPI_ALIGNMENT);
    for (int rank = 0; rank < exchange->config.size; rank++)
        table->rail_room =
            ppi_max(table->rail_room, exchange->agreement.votes[rank].number & UINT8_MAX);
    if (table->address_size > PPI_MAX_ADDRESS_SIZE || table->rail_room > PPI_MAX_NICS)
        return ppi_fail(PP_ERR_BOOTSTRAP, "another rank has more addresses than there can be");
    return PP_OK;
}

/* Gathers every rank's contact and addresses into the table. */
static pp_status gather_addresses(const struct exchange *exchange, struct ppi_address_table *table)
{
    const struct ppi_job *job = exchange->job;
    table->nic_room = ppi_provider_at(table->provider)->uses_devices ? table->rail_room : 0;
    const size_t size = ppi_address_table_entry_size(table, job->lane_count);
    uint8_t *mine = calloc(1, size);
    if (!mine)
        return ppi_out_of_memory("the ranks' addresses");
    ppi_rails_describe(job, table, mine);
    ((struct ppi_contact *)mine)->is_behind_nat = exchange->config.is_behind_nat;
    void *entries;
    pp_status status = ppi_agreement_allgather(&exchange->agreement, mine, size, &entries);
    table->contact = (struct ppi_contact *)mine;
    for (int rank = 0; rank < exchange->config.size && status == PP_OK; rank++)
        if (!ppi_contact_is_valid((const void *)((uint8_t *)entries + (size_t)rank * size), table))
            status = ppi_fail(PP_ERR_BOOTSTRAP, "rank %d sent a malformed list of devices", rank);
    if (status == PP_OK && !ppi_pack(&table->entries, entries, (size_t)exchange->config.size, size))
        status = ppi_out_of_memory("the ranks' addresses");
    free(entries);
    return status;
}

/* Returns the lowest rank that no provider opened so far reaches, or -1. */
static int find_unreached(const struct exchange *exchange)
{
    const struct ppi_job *job = exchange->job;
    /* The ranks below the one that was found last time are known to be reachable. */
    for (int rank = exchange->unreachable.rank; rank >= 0 && rank < exchange->config.size; rank++) {
        /* The last provider is asked first, because asking shm takes system calls. */
        int index = job->address_table_count - 1;
        while (index >= 0 &&
               !ppi_address_table_reaches(job->lanes[0], &job->address_tables[index], rank))
            index--;
        if (index < 0)
            return rank;
    }
    return -1;
}

/* Opens one provider and exchanges its addresses. `most_unreached` becomes 0 once every rank
 * reaches every other. */
static pp_status add_provider(struct exchange *exchange, int provider, uint32_t *most_unreached)
{
    struct ppi_job *job = exchange->job;
    assert(job->address_table_count < PPI_MAX_PROVIDERS);
    struct ppi_address_table *table = &job->address_tables[job->address_table_count++];
    /* A rank that has fabric NICs explains a fallback by those, and not by verbs. */
    if (!exchange->unreachable.rdma && ppi_rails_are_rdma(&job->settings, provider) &&
        (ppi_provider_at(provider)->is_rdma ||
         ppi_provider_is_listed(&job->settings.providers, provider)))
        exchange->unreachable.rdma = table;
    pp_status status = ppi_rails_open(job, provider, &exchange->config, table);
    /* A job that can do without this provider does not fail for the lack of it. */
    if (*most_unreached == 0 && status != PP_ERR_MEMORY)
        status = PP_OK;
    /* A provider that reaches only this rank has no address to exchange. */
    if (table->reach != PPI_REACHES_SELF) {
        status = agree_on_dimensions(exchange, table, status);
        if (status != PP_OK || table->rail_room == 0)
            return status;
        status = gather_addresses(exchange, table);
        if (status != PP_OK)
            return status;
    }
    exchange->unreachable.rank = find_unreached(exchange);
    *most_unreached = (uint32_t)(exchange->unreachable.rank + 1);
    return ppi_agree(&exchange->agreement, status, most_unreached);
}

/* If the last provider that the job needed was RDMA, the fallback provider is opened too, to take
 * over in an outage. */
static pp_status add_fallback(struct exchange *exchange)
{
    const struct ppi_job *job = exchange->job;
    const int last = job->address_tables[job->address_table_count - 1].provider;
    if (!ppi_provider_at(last)->is_rdma && !(exchange->detected && last == exchange->detected))
        return PP_OK;
    const int fallback = ppi_fallback_provider();
    uint32_t is_wanted =
        job->settings.tcp_fallback && ppi_provider_is_listed(&job->settings.providers, fallback);
    pp_status status = ppi_agree(&exchange->agreement, PP_OK, &is_wanted);
    return status == PP_OK && is_wanted ? add_provider(exchange, fallback, &(uint32_t){0}) : status;
}

/* Warns if verbs has taken the place of fabric NICs that could not be used. */
static void warn_of_unused_fabric(const struct exchange *exchange)
{
    const struct ppi_job *job = exchange->job;
    const struct ppi_address_table *table = exchange->unreachable.rdma;
    if (exchange->detected && exchange->detector == job->rank && table && table->rail_count == 0 &&
        !job->settings.disable_verbs && !job->settings.devices)
        ppi_log(&job->log, PP_LOG_WARN,
                "using verbs, because %s; if that is meant, set PP_PROVIDER=shm,verbs,tcp",
                table->lack.text);
}

static pp_status add_providers(struct exchange *exchange)
{
    uint32_t listed = 1; /* The first provider is always allowed. */
    for (int rank = 0; rank < exchange->config.size; rank++)
        listed |= exchange->ranks[rank].providers;

    struct ppi_error warning = {""};
    uint32_t unreached = 1;
    pp_status status = PP_OK;
    for (int index = 0; index < ppi_provider_count && unreached && status == PP_OK; index++) {
        /* A host with fabric NICs may also have a slow RoCE port, so those NICs go before verbs. */
        if (ppi_provider_at(index)->is_rdma && exchange->detected) {
            listed &= ~(1U << exchange->detected);
            status = add_provider(exchange, exchange->detected, &unreached);
            if (status != PP_OK || !unreached)
                break;
        }
        if (ppi_provider_at(index)->is_fallback && exchange->unreachable.rdma)
            status = ppi_unreachable_allow_fallback(&exchange->unreachable, &warning);
        if (status == PP_OK && listed & 1U << index)
            status = add_provider(exchange, index, &unreached);
    }
    if (status == PP_OK && unreached)
        return ppi_unreachable_fail(&exchange->unreachable);
    const struct ppi_job *job = exchange->job;
    if (status == PP_OK &&
        ppi_provider_at(job->address_tables[job->address_table_count - 1].provider)->is_rdma)
        warn_of_unused_fabric(exchange);
    if (status == PP_OK)
        status = add_fallback(exchange);
    if (status == PP_OK && warning.text[0] != '\0')
        ppi_log(&exchange->job->log, PP_LOG_WARN,
                "falling back to %s, because %s; if that is meant, set PP_DISABLE_VERBS=on",
                ppi_provider_names[ppi_fallback_provider()], warning.text);
    return status;
}

pp_status ppi_exchange_addresses(struct ppi_job *job, struct ppi_bootstrap *bootstrap,
                                 const struct ppi_identity *identity)
{
    struct exchange exchange = {
        .job = job,
        .agreement = {bootstrap, identity->rank, identity->size,
                      calloc((size_t)identity->size, sizeof(struct ppi_vote))},
        .config = {.settings = &job->settings,
                   .rank = identity->rank,
                   .size = identity->size,
                   .other_hosts = &identity->other_hosts,
                   .is_behind_nat = identity->is_behind_nat},
        .unreachable = {.job = job, .agreement = &exchange.agreement},
    };
    static_assert(sizeof exchange.config.token == sizeof identity->token, "one token");
    memcpy(&exchange.config.token, identity->token, sizeof identity->token);
    job->rank = identity->rank;
    job->id = ppi_sign_word(&exchange.config.token, "job id", "", 0);

    pp_status status = exchange.agreement.votes ? gather_rank_infos(&exchange)
                                                : ppi_out_of_memory("the ranks' addresses");
    if (status == PP_OK)
        status = add_providers(&exchange);
    free(exchange.ranks);
    free(exchange.agreement.votes);
    return status;
}

void ppi_exchange_free_job(struct ppi_job *job)
{
    /* A rail refers to its device, so the job goes first. */
    struct ppi_address_table address_tables[PPI_MAX_PROVIDERS];
    memcpy(address_tables, job->address_tables, sizeof address_tables);
    ppi_job_free(job);
    for (int i = 0; i < PPI_MAX_PROVIDERS; i++)
        ppi_rails_free_table(&address_tables[i]);
}
