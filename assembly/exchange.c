/* Ranks greet each other, then open one provider after another until everyone reaches everyone. So
 * a job on one host never loads libfabric. */
#include "assembly/exchange.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/route.h"
#include "core/units.h"
#include "providers/providers.h"
#include "system/locality.h"

struct greeting {
    uint32_t wire_version;
    uint32_t lanes;
    uint64_t providers;
    struct ppi_locality locality;
};
static_assert(sizeof(struct greeting) == 64, "wire format, the same in every version");

/* How a step went on one rank, and a number of which everyone learns the largest. */
struct vote {
    uint32_t status, number;
};

struct exchange {
    struct ppi_job *job;
    struct ppi_bootstrap *bootstrap;
    struct ppi_rail_config config;
    struct greeting *greetings;
    struct vote *votes;
};

static pp_status (*const openers[PPI_PROVIDER_COUNT])(const struct ppi_rail_config *,
                                                      struct ppi_rail **) = {
    [PPI_SELF] = ppi_self_open,
    [PPI_SHM] = ppi_shm_open,
    [PPI_TCP] = ppi_tcp_open,
};

/* `*everyones` is to be freed, whatever it returns. */
static pp_status gather(const struct exchange *exchange, const void *mine, size_t size,
                        void **everyones)
{
    *everyones = calloc((size_t)exchange->config.size, size);
    if (!*everyones)
        return ppi_out_of_memory("the ranks' addresses");
    return ppi_bootstrap_allgather(exchange->bootstrap, mine, *everyones, size);
}

static pp_status share_failure(const struct exchange *exchange, int rank, pp_status ours)
{
    char mine[PPI_SENTENCE_SIZE / 2] = "";
    if (ours != PP_OK)
        snprintf(mine, sizeof mine, "%s", pp_last_error());
    void *sentences;
    pp_status status = gather(exchange, mine, sizeof mine, &sentences);
    if (ours != PP_OK)
        status = ppi_fail(ours, "%s", mine);
    else if (status == PP_OK)
        status = ppi_fail(PP_ERR_BOOTSTRAP, "rank %d could not start: %.*s", rank, (int)sizeof mine,
                          (char *)sentences + (size_t)rank * sizeof mine);
    free(sentences);
    return status;
}

static pp_status vote(const struct exchange *exchange, pp_status ours, uint32_t *number)
{
    const struct vote mine = {ours, *number};
    pp_status status =
        ppi_bootstrap_allgather(exchange->bootstrap, &mine, exchange->votes, sizeof mine);
    for (int rank = 0; rank < exchange->config.size && status == PP_OK; rank++) {
        if (exchange->votes[rank].status != PP_OK)
            return share_failure(exchange, rank, ours);
        *number = (uint32_t)ppi_max(*number, exchange->votes[rank].number);
    }
    return status;
}

static pp_status check_greetings(const struct exchange *exchange)
{
    const struct greeting *first = &exchange->greetings[0];
    for (int rank = 1; rank < exchange->config.size; rank++) {
        const struct greeting *other = &exchange->greetings[rank];
        if (other->wire_version != first->wire_version)
            return ppi_fail(PP_ERR_BOOTSTRAP,
                            "rank %d has wire version %u, and rank 0 has %u; run "
                            "the same release of parcelport on every host",
                            rank, other->wire_version, first->wire_version);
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
    const struct greeting mine = {PPI_WIRE_VERSION, (uint32_t)job->lane_count,
                                  job->settings.providers.ids, ppi_locality_here()};
    void *greetings;
    pp_status status = gather(exchange, &mine, sizeof mine, &greetings);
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
    return check_greetings(exchange);
}

/* Adds a rail to every lane, which is NULL where it is not wanted or could not be opened. */
static pp_status open_rails(const struct exchange *exchange, enum ppi_provider_id provider)
{
    struct ppi_job *job = exchange->job;
    struct ppi_rail *rails[PPI_MAX_LANES] = {0};
    struct ppi_rail_config config = exchange->config;
    bool is_wanted = job->settings.providers.ids & 1U << provider;
    pp_status status = PP_OK;
    for (; is_wanted && config.lane < job->lane_count && status == PP_OK; config.lane++)
        status = openers[provider](&config, &rails[config.lane]);
    ppi_job_add_rails(job, rails);
    return status;
}

static pp_status add_provider(const struct exchange *exchange, enum ppi_provider_id provider)
{
    struct ppi_job *job = exchange->job;
    const int index = job->rail_count;
    pp_status status = open_rails(exchange, provider);
    const struct ppi_rail *first = job->lanes[0]->rails[index];
    uint32_t stride = first ? (uint32_t)ppi_round_up(first->address_size, PPI_ALIGNMENT) : 0;
    status = vote(exchange, status, &stride);
    if (status != PP_OK)
        return status;

    uint8_t *mine = calloc((size_t)job->lane_count, stride);
    if (!mine)
        return ppi_out_of_memory("the ranks' addresses");
    for (int i = 0; first && i < job->lane_count; i++) {
        const struct ppi_rail *rail = job->lanes[i]->rails[index];
        memcpy(mine + (size_t)i * stride, rail->address, ppi_min(rail->address_size, stride));
    }
    void *addresses;
    status = gather(exchange, mine, (size_t)job->lane_count * stride, &addresses);
    job->directories[index] = (struct ppi_directory){addresses, stride};
    free(mine);
    return status;
}

/* Returns one more than a rank that this one cannot reach, or 0. */
static uint32_t find_unreached(const struct exchange *exchange)
{
    const pp_port *lane = exchange->job->lanes[0];
    for (int rank = 0; rank < exchange->config.size; rank++) {
        /* The last provider first, because asking shm takes system calls. */
        int index = exchange->job->rail_count - 1;
        while (index >= 0 && !ppi_rail_reaches(lane, index, rank))
            index--;
        if (index < 0)
            return (uint32_t)rank + 1;
    }
    return 0;
}

static struct ppi_text providers_text(uint64_t providers)
{
    struct ppi_text out = {"self"};
    for (size_t id = PPI_SELF + 1, used = 0; id < PPI_PROVIDER_COUNT; id++)
        if (providers & 1U << id)
            used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%s",
                                     used ? "," : "", ppi_provider_names[id]);
    return out;
}

/* From the last vote. */
static pp_status fail_unreached(const struct exchange *exchange)
{
    uint32_t from = 0;
    while (exchange->votes[from].number == 0)
        from++;
    uint32_t to = (exchange->votes[from].number - 1) % (uint32_t)exchange->config.size;
    return ppi_fail(
        PP_ERR_PROVIDER,
        "no provider joins rank %u (provider=%s) and rank %u "
        "(provider=%s); shm works only within a host, and tcp between any two ranks that "
        "list it",
        from, providers_text(exchange->greetings[from].providers).text, to,
        providers_text(exchange->greetings[to].providers).text);
}

static pp_status add_providers(const struct exchange *exchange)
{
    uint64_t listed = 0;
    for (int rank = 0; rank < exchange->config.size; rank++)
        listed |= exchange->greetings[rank].providers;

    for (enum ppi_provider_id provider = PPI_SELF; provider < PPI_PROVIDER_COUNT; provider++) {
        if (!(listed & 1U << provider) || !openers[provider])
            continue;
        /* Self has no address. */
        pp_status status = provider == PPI_SELF ? open_rails(exchange, provider)
                                                : add_provider(exchange, provider);
        if (status != PP_OK && provider != PPI_SELF)
            return status;
        uint32_t unreached = find_unreached(exchange);
        status = vote(exchange, status, &unreached);
        if (status != PP_OK || unreached == 0)
            return status;
    }
    return fail_unreached(exchange);
}

pp_status ppi_exchange_addresses(struct ppi_job *job, struct ppi_bootstrap *bootstrap,
                                 const struct ppi_identity *identity)
{
    struct exchange exchange = {
        .job = job,
        .bootstrap = bootstrap,
        .config = {.settings = &job->settings, .rank = identity->rank, .size = identity->size},
        .votes = calloc((size_t)identity->size, sizeof(struct vote)),
    };
    static_assert(sizeof exchange.config.token == sizeof identity->token, "one token");
    memcpy(&exchange.config.token, identity->token, sizeof identity->token);

    pp_status status =
        exchange.votes ? greet(&exchange) : ppi_out_of_memory("the ranks' addresses");
    if (status == PP_OK)
        status = add_providers(&exchange);
    free(exchange.greetings);
    free(exchange.votes);
    return status;
}
