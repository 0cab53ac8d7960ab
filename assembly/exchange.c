/* Ranks greet each other, then open one provider after another until everyone reaches everyone. So
 * a job on one host never loads libfabric. */
#include "assembly/exchange.h"

#include <stdio.h>
#include <stdlib.h>

#include "assembly/rails.h"
#include "assembly/roll.h"
#include "system/locality.h"

struct greeting {
    uint32_t wire_version;
    uint32_t lanes;
    uint64_t providers;
    struct ppi_locality locality;
};
static_assert(sizeof(struct greeting) == 64, "wire format, the same in every version");

enum { MOST_ADDRESS_SIZE = 4096 };

struct exchange {
    struct ppi_job *job;
    struct ppi_roll roll;
    struct ppi_rail_config config;
    struct greeting *greetings;
    struct ppi_directory *directories[PPI_PROVIDER_COUNT]; /* NULL if nobody lists it. */
    struct ppi_sentence lacks[PPI_PROVIDER_COUNT];         /* Why this rank has no such rail. */
    int unreached;                                         /* By this rank, so far; or -1. */
};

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
    pp_status status = ppi_roll_gather(&exchange->roll, &mine, sizeof mine, &greetings);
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

/* Every entry gets room for the most rails and the longest address that any rank has. */
static pp_status agree_on_measures(const struct exchange *exchange, struct ppi_directory *directory,
                                   pp_status opened)
{
    const struct ppi_job *job = exchange->job;
    uint64_t address_size = 0;
    for (int lane = 0; lane < job->lane_count; lane++)
        for (int i = directory->first_rail; i < job->rail_count; i++)
            address_size = ppi_max(address_size, job->lanes[lane]->rails[i]->address_size);
    uint32_t both = (uint32_t)address_size << 8 | (uint32_t)directory->rail_count;
    pp_status status = ppi_roll_vote(&exchange->roll, opened, &both);
    if (status != PP_OK)
        return status;
    directory->address_size = ppi_round_up(both >> 8, PPI_ALIGNMENT);
    for (int rank = 0; rank < exchange->config.size; rank++)
        directory->rail_room =
            ppi_max(directory->rail_room, exchange->roll.votes[rank].number & UINT8_MAX);
    if (directory->address_size > MOST_ADDRESS_SIZE || directory->rail_room > PPI_MAX_NICS)
        return ppi_fail(PP_ERR_BOOTSTRAP, "another rank has more addresses than there can be");
    return PP_OK;
}

static pp_status fill_directory(const struct exchange *exchange, enum ppi_provider_id provider)
{
    const struct ppi_job *job = exchange->job;
    struct ppi_directory *directory = exchange->directories[provider];
    directory->nic_room = provider == PPI_TCP || provider == PPI_VERBS ? directory->rail_room : 0;
    const size_t size = ppi_directory_entry_size(directory, job->lane_count);
    uint8_t *mine = calloc(1, size);
    if (!mine)
        return ppi_out_of_memory("the ranks' addresses");
    ppi_rails_describe(job, provider, directory, mine);
    void *entries;
    pp_status status = ppi_roll_gather(&exchange->roll, mine, size, &entries);
    directory->entries = entries;
    free(mine);
    for (int rank = 0; rank < exchange->config.size && status == PP_OK; rank++)
        if (!ppi_card_is_sound(ppi_directory_card(directory, job->lane_count, rank), directory))
            status = ppi_fail(PP_ERR_BOOTSTRAP, "rank %d sent a malformed list of devices", rank);
    return status;
}

static int find_unreached(const struct exchange *exchange)
{
    const struct ppi_job *job = exchange->job;
    /* Those before the last one found were reached already. */
    for (int rank = exchange->unreached; rank >= 0 && rank < exchange->config.size; rank++) {
        /* The last provider first, because asking shm takes system calls. */
        int index = job->directory_count - 1;
        while (index >= 0 && !ppi_directory_reaches(job->lanes[0], &job->directories[index], rank))
            index--;
        if (index < 0)
            return rank;
    }
    return -1;
}

/* Afterwards, each rank's vote is one more than a rank that it cannot reach, or 0. */
static pp_status add_provider(struct exchange *exchange, enum ppi_provider_id provider,
                              uint32_t *most_unreached)
{
    struct ppi_job *job = exchange->job;
    struct ppi_directory *directory = &job->directories[job->directory_count++];
    exchange->directories[provider] = directory;
    pp_status status =
        ppi_rails_open(job, provider, &exchange->config, directory, &exchange->lacks[provider]);
    /* Self has no address. */
    if (provider != PPI_SELF) {
        status = agree_on_measures(exchange, directory, status);
        if (status != PP_OK || directory->rail_room == 0)
            return status;
        status = fill_directory(exchange, provider);
        if (status != PP_OK)
            return status;
    }
    exchange->unreached = find_unreached(exchange);
    *most_unreached = (uint32_t)(exchange->unreached + 1);
    return ppi_roll_vote(&exchange->roll, status, most_unreached);
}

/* What a rank has to say of itself when no provider joins it to another. */
struct excuse {
    int32_t unreached;
    char providers[sizeof(struct ppi_provider_text)];
    char lack[240];
};

static pp_status fail_unreached(const struct exchange *exchange)
{
    const struct ppi_settings *settings = &exchange->job->settings;
    struct excuse mine = {.unreached = exchange->unreached};
    snprintf(mine.providers, sizeof mine.providers, "%s",
             ppi_provider_list_text(&settings->providers).text);
    if (ppi_affinity_kind(settings->peer_affinity) != PPI_PAIR_ANY)
        snprintf(mine.lack, sizeof mine.lack, ", peer_affinity=%.100s", settings->peer_affinity);
    for (int provider = 0; provider < PPI_PROVIDER_COUNT && !*mine.lack; provider++)
        if (exchange->lacks[provider].text[0] != '\0')
            snprintf(mine.lack, sizeof mine.lack, ", but for %s %.200s",
                     ppi_provider_names[provider], exchange->lacks[provider].text);

    void *gathered;
    pp_status status = ppi_roll_gather(&exchange->roll, &mine, sizeof mine, &gathered);
    const struct excuse *all = gathered;
    int from = 0;
    while (status == PP_OK && from + 1 < exchange->config.size && all[from].unreached < 0)
        from++;
    if (status == PP_OK) {
        const unsigned to = (unsigned)all[from].unreached % (unsigned)exchange->config.size;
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

/* Why verbs does not join this rank to the one that it has not reached. */
static struct ppi_sentence no_rdma_text(const struct exchange *exchange)
{
    const struct ppi_job *job = exchange->job;
    const struct ppi_directory *verbs = exchange->directories[PPI_VERBS];
    const int rank = exchange->unreached;
    struct ppi_sentence out;
    if (verbs->rail_count == 0)
        snprintf(out.text, sizeof out.text, "rank %d cannot use verbs: %.300s", job->rank,
                 exchange->lacks[PPI_VERBS].text);
    else if (ppi_directory_card(verbs, job->lane_count, rank)->nic_count == 0)
        snprintf(out.text, sizeof out.text,
                 "rank %d has no RDMA device, or its settings leave verbs out", rank);
    else
        snprintf(out.text, sizeof out.text, "no RDMA device of rank %d pairs with one of rank %d",
                 job->rank, rank);
    return out;
}

/* Before tcp is opened. Gives `warning` to one rank of the job: one that lacks RDMA itself if there
 * is any, since only that knows why. */
static pp_status allow_fallback(const struct exchange *exchange, struct ppi_sentence *warning)
{
    const struct ppi_settings *settings = &exchange->job->settings;
    const bool falls_back = settings->providers.is_auto && exchange->unreached >= 0;
    pp_status status = PP_OK;
    if (falls_back && !settings->tcp_fallback)
        status = ppi_fail(PP_ERR_PROVIDER,
                          "there is no RDMA path to rank %d, and tcp_fallback is off: %s",
                          exchange->unreached, no_rdma_text(exchange).text);
    uint32_t claim = 0;
    if (falls_back && !settings->disable_verbs && settings->log >= PPI_LOG_WARN)
        claim = exchange->directories[PPI_VERBS]->rail_count == 0 ? 2 : 1;
    status = ppi_roll_vote(&exchange->roll, status, &claim);
    if (status == PP_OK && claim > 0 &&
        ppi_roll_first_with(&exchange->roll, claim) == exchange->job->rank)
        *warning = no_rdma_text(exchange);
    return status;
}

static pp_status add_providers(struct exchange *exchange)
{
    uint64_t listed = 1U << PPI_SELF;
    for (int rank = 0; rank < exchange->config.size; rank++)
        listed |= exchange->greetings[rank].providers;

    struct ppi_sentence warning = {""};
    uint32_t unreached = 1;
    pp_status status = PP_OK;
    for (enum ppi_provider_id id = 0; id < PPI_PROVIDER_COUNT && unreached && !status; id++) {
        if (id == PPI_TCP && exchange->directories[PPI_VERBS])
            status = allow_fallback(exchange, &warning);
        if (status == PP_OK && listed & 1U << id)
            status = add_provider(exchange, id, &unreached);
    }
    if (status == PP_OK && unreached)
        return fail_unreached(exchange);
    if (status == PP_OK && warning.text[0] != '\0')
        ppi_log(&exchange->job->log, PPI_LOG_WARN,
                "falling back to tcp, because %s; if that is meant, set PP_DISABLE_VERBS=on",
                warning.text);
    return status;
}

pp_status ppi_exchange_addresses(struct ppi_job *job, struct ppi_bootstrap *bootstrap,
                                 const struct ppi_identity *identity)
{
    struct exchange exchange = {
        .job = job,
        .roll = {bootstrap, identity->size,
                 calloc((size_t)identity->size, sizeof(struct ppi_vote))},
        .config = {.settings = &job->settings, .rank = identity->rank, .size = identity->size},
    };
    static_assert(sizeof exchange.config.token == sizeof identity->token, "one token");
    memcpy(&exchange.config.token, identity->token, sizeof identity->token);
    job->rank = identity->rank;

    pp_status status =
        exchange.roll.votes ? greet(&exchange) : ppi_out_of_memory("the ranks' addresses");
    if (status == PP_OK)
        status = add_providers(&exchange);
    free(exchange.greetings);
    free(exchange.roll.votes);
    return status;
}

void ppi_exchange_free_job(struct ppi_job *job)
{
    /* A rail refers to its device, so the job goes first. */
    struct ppi_directory directories[PPI_PROVIDER_COUNT];
    memcpy(directories, job->directories, sizeof directories);
    ppi_job_free(job);
    for (int i = 0; i < PPI_PROVIDER_COUNT; i++) {
        free(directories[i].entries);
        free(directories[i].devices);
    }
}
