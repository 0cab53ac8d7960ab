/* Ranks greet each other, then open one provider after another until everyone reaches everyone. So
 * a job on one host never loads libfabric. */
#include "assembly/address_exchange.h"

#include <stdio.h>
#include <stdlib.h>

#include "assembly/rails.h"
#include "assembly/unreachable.h"
#include "system/locality.h"

/* Ranks of another wire version did not get past the meeting. */
struct greeting {
    uint32_t lanes;
    uint32_t providers;
    struct ppi_locality locality;
};
static_assert(sizeof(struct greeting) == 56, "wire format");

struct exchange {
    struct ppi_job *job;
    struct ppi_agreement agreement;
    struct ppi_rail_config config;
    struct greeting *greetings;
    struct ppi_unreachable unreachable;
};

static pp_status check_lanes(const struct exchange *exchange)
{
    const struct greeting *first = &exchange->greetings[0];
    for (int rank = 1; rank < exchange->config.size; rank++) {
        const struct greeting *other = &exchange->greetings[rank];
        if (other->lanes != first->lanes)
            return ppi_fail(PP_ERR_CONFIG,
                            "rank %d has lanes=%u, and rank 0 has lanes=%u; every "
                            "rank needs the same",
                            rank, other->lanes, first->lanes);
    }
    return PP_OK;
}

static pp_status greet(struct exchange *exchange)
{
    struct ppi_job *job = exchange->job;
    const struct greeting mine = {(uint32_t)job->lane_count, job->settings.providers.ids,
                                  ppi_locality_here()};
    void *greetings;
    pp_status status =
        ppi_agreement_allgather(&exchange->agreement, &mine, sizeof mine, &greetings);
    exchange->greetings = greetings;
    if (status != PP_OK)
        return status;

    unsigned rivals = 0;
    for (int rank = 0; rank < exchange->config.size; rank++) {
        const struct ppi_locality *theirs = &exchange->greetings[rank].locality;
        exchange->config.neighbours += ppi_shares_network(&mine.locality, theirs);
        rivals += ppi_shares_cpus(&mine.locality, theirs)
                      ? mine.lanes + (unsigned)job->settings.progress_threads
                      : 0;
    }
    job->is_crowded = rivals > ppi_cpu_count(&mine.locality);
    return check_lanes(exchange);
}

/* Every entry gets room for the most rails and the longest address that any rank has. */
static pp_status agree_on_measures(const struct exchange *exchange, struct ppi_address_table *table,
                                   pp_status opened)
{
    const struct ppi_job *job = exchange->job;
    uint64_t address_size = 0;
    for (int lane = 0; lane < job->lane_count; lane++)
        for (int i = table->first_rail; i < job->rail_count; i++)
            address_size = ppi_max(address_size, job->lanes[lane]->rails[i]->address_size);
    uint32_t both = (uint32_t)address_size << 8 | (uint32_t)table->rail_count;
    pp_status status = ppi_agree(&exchange->agreement, opened, &both);
    if (status != PP_OK)
        return status;
    table->address_size = ppi_round_up(both >> 8, PPI_ALIGNMENT);
    for (int rank = 0; rank < exchange->config.size; rank++)
        table->rail_room =
            ppi_max(table->rail_room, exchange->agreement.votes[rank].number & UINT8_MAX);
    if (table->address_size > PPI_MOST_ADDRESS_SIZE || table->rail_room > PPI_MAX_NICS)
        return ppi_fail(PP_ERR_BOOTSTRAP, "another rank has more addresses than there can be");
    return PP_OK;
}

static pp_status fill_directory(const struct exchange *exchange, enum ppi_provider_id provider,
                                struct ppi_address_table *table)
{
    const struct ppi_job *job = exchange->job;
    table->nic_room = provider == PPI_TCP || provider == PPI_VERBS ? table->rail_room : 0;
    const size_t size = ppi_address_table_entry_size(table, job->lane_count);
    uint8_t *mine = calloc(1, size);
    if (!mine)
        return ppi_out_of_memory("the ranks' addresses");
    ppi_rails_describe(job, provider, table, mine);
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

static int find_unreached(const struct exchange *exchange)
{
    const struct ppi_job *job = exchange->job;
    /* Those before the last one found were reached already. */
    for (int rank = exchange->unreachable.unreached; rank >= 0 && rank < exchange->config.size;
         rank++) {
        /* The last provider first, because asking shm takes system calls. */
        int index = job->address_table_count - 1;
        while (index >= 0 &&
               !ppi_address_table_reaches(job->lanes[0], &job->address_tables[index], rank))
            index--;
        if (index < 0)
            return rank;
    }
    return -1;
}

/* `most_unreached` becomes 0 once every rank reaches every other. */
static pp_status add_provider(struct exchange *exchange, enum ppi_provider_id provider,
                              uint32_t *most_unreached)
{
    struct ppi_job *job = exchange->job;
    struct ppi_address_table *table = &job->address_tables[job->address_table_count++];
    if (provider == PPI_VERBS)
        exchange->unreachable.verbs = table;
    pp_status status = ppi_rails_open(job, provider, &exchange->config, table,
                                      &exchange->unreachable.lacks[provider]);
    snprintf(table->lack, sizeof table->lack, "%.*s", (int)sizeof table->lack - 1,
             status == PP_OK ? exchange->unreachable.lacks[provider].text : pp_last_error());
    /* A job that can do without a provider does not fail for the lack of it. */
    if (*most_unreached == 0 && status != PP_ERR_MEMORY)
        status = PP_OK;
    /* Self has no address. */
    if (provider != PPI_SELF) {
        status = agree_on_measures(exchange, table, status);
        if (status != PP_OK || table->rail_room == 0)
            return status;
        status = fill_directory(exchange, provider, table);
        if (status != PP_OK)
            return status;
    }
    exchange->unreachable.unreached = find_unreached(exchange);
    *most_unreached = (uint32_t)(exchange->unreachable.unreached + 1);
    return ppi_agree(&exchange->agreement, status, most_unreached);
}

/* Where verbs was the last provider that the job needed, tcp waits behind it for an outage. */
static pp_status add_fallback(struct exchange *exchange)
{
    const struct ppi_job *job = exchange->job;
    if (exchange->unreachable.verbs != &job->address_tables[job->address_table_count - 1])
        return PP_OK;
    uint32_t is_wanted = job->settings.tcp_fallback && job->settings.providers.ids & 1U << PPI_TCP;
    pp_status status = ppi_agree(&exchange->agreement, PP_OK, &is_wanted);
    return status == PP_OK && is_wanted ? add_provider(exchange, PPI_TCP, &(uint32_t){0}) : status;
}

static pp_status add_providers(struct exchange *exchange)
{
    uint32_t listed = 1U << PPI_SELF;
    for (int rank = 0; rank < exchange->config.size; rank++)
        listed |= exchange->greetings[rank].providers;

    struct ppi_error warning = {""};
    uint32_t unreached = 1;
    pp_status status = PP_OK;
    for (enum ppi_provider_id id = 0; id < PPI_PROVIDER_COUNT && unreached && !status; id++) {
        if (id == PPI_TCP && exchange->unreachable.verbs)
            status = ppi_unreachable_allow_fallback(&exchange->unreachable, &warning);
        if (status == PP_OK && listed & 1U << id)
            status = add_provider(exchange, id, &unreached);
    }
    if (status == PP_OK && unreached)
        return ppi_unreachable_fail(&exchange->unreachable);
    if (status == PP_OK)
        status = add_fallback(exchange);
    if (status == PP_OK && warning.text[0] != '\0')
        ppi_log(&exchange->job->log, PP_LOG_WARN,
                "falling back to tcp, because %s; if that is meant, set PP_DISABLE_VERBS=on",
                warning.text);
    return status;
}

pp_status ppi_exchange_addresses(struct ppi_job *job, struct ppi_bootstrap *bootstrap,
                                 const struct ppi_identity *identity)
{
    struct exchange exchange = {
        .job = job,
        .agreement = {bootstrap, identity->rank, identity->size,
                      calloc((size_t)identity->size, sizeof(struct ppi_vote))},
        .config = {.settings = &job->settings, .rank = identity->rank, .size = identity->size},
        .unreachable = {.job = job, .agreement = &exchange.agreement},
    };
    static_assert(sizeof exchange.config.token == sizeof identity->token, "one token");
    memcpy(&exchange.config.token, identity->token, sizeof identity->token);
    job->rank = identity->rank;

    pp_status status =
        exchange.agreement.votes ? greet(&exchange) : ppi_out_of_memory("the ranks' addresses");
    if (status == PP_OK)
        status = add_providers(&exchange);
    free(exchange.greetings);
    free(exchange.agreement.votes);
    return status;
}

void ppi_exchange_free_job(struct ppi_job *job)
{
    /* A rail refers to its device, so the job goes first. */
    struct ppi_address_table address_tables[PPI_PROVIDER_COUNT];
    memcpy(address_tables, job->address_tables, sizeof address_tables);
    ppi_job_free(job);
    for (int i = 0; i < PPI_PROVIDER_COUNT; i++) {
        ppi_packed_free(&address_tables[i].entries);
        free(address_tables[i].contact);
        free(address_tables[i].devices);
    }
}
