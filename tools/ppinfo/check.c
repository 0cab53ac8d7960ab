/* Joins the job, has one rank of each host try every pair of devices, and gathers the results. Only
 * start-up's own connections carry those, so no dead rail can hold them up. */
#include <stdio.h>
#include <stdlib.h>

#include "assembly/address_exchange.h"
#include "assembly/agreement.h"
#include "base/error.h"
#include "core/link/routes/address_table.h"
#include "matrix.h"
#include "memory.h"
#include "ppinfo.h"
#include "system/devices.h"

struct check {
    struct ppi_job *job;
    struct ppi_agreement agreement;
    struct round round;
    struct findings findings;
    struct result *results; /* This rank's. */
    size_t result_count;
};

static pp_status meet(const struct check *check)
{
    return ppi_agree(&check->agreement, PP_OK, &(uint32_t){0});
}

/* Each host's first rank. Or all ranks, if there is only one host. */
static void choose_ranks(struct findings *findings, int size)
{
    findings->ranks = allocate((size_t)size, sizeof *findings->ranks);
    for (int rank = 0; rank < size; rank++) {
        bool is_first = true;
        for (size_t i = 0; i < findings->rank_count && is_first; i++)
            is_first = !ppi_shares_network(&findings->sites[findings->ranks[i]].locality,
                                           &findings->sites[rank].locality);
        if (is_first)
            findings->ranks[findings->rank_count++] = rank;
    }
    findings->is_one_host = findings->rank_count == 1;
    for (int rank = 1; rank < size && findings->is_one_host; rank++)
        findings->ranks[findings->rank_count++] = rank;
}

static void add_trials_with(struct round *round, int rank)
{
    struct ppi_peer peer = {.lane = round->lane, .rank = rank};
    ppi_routes_init(&peer);
    const size_t first = round->count;
    round->trials =
        resize(round->trials, round->count + (size_t)peer.routes.pair_count, sizeof(struct trial));
    for (const struct ppi_pair *pair = peer.routes.pairs;
         pair < peer.routes.pairs + peer.routes.pair_count; pair++)
        /* A spare pair is a guess that a job can do without. */
        if (!pair->is_spare)
            round->trials[round->count++] = (struct trial){
                .rail = pair->routes[0].rail,
                .address = pair->address,
                .rank = rank,
                .route = pair->routes[0].id,
                .our_device = pair->ours ? pair->ours->name : "",
                .their_device = pair->theirs ? pair->theirs->name : "",
            };
    if (round->count > first)
        round->trials[first].pairs = peer.routes.pairs;
    else
        free(peer.routes.pairs);
    free(peer.routes.all);
}

static struct result *add_result(struct check *check, int to, const char *provider,
                                 const char *device, const char *failure)
{
    check->results = resize(check->results, check->result_count + 1, sizeof *check->results);
    struct result *result = &check->results[check->result_count++];
    *result = (struct result){.from = (uint32_t)check->job->rank, .to = (uint32_t)to};
    PPI_SET_NAME(result->rail.provider, provider);
    PPI_SET_NAME(result->rail.device, device);
    PPI_SET_NAME(result->failure, failure);
    return result;
}

/* A port that was given an address or a mention was meant to work. One with no cable was not. */
static void add_broken_ports(struct check *check)
{
    const struct ppi_job *job = check->job;
    for (const struct ppi_address_table *table = job->address_tables;
         table < job->address_tables + job->address_table_count; table++)
        for (size_t i = 0; i < table->device_count; i++) {
            const struct ppi_device *device = &table->devices[i];
            if (device->is_missed && (device->is_named || device->address_count > 0))
                add_result(check, job->rank, ppi_provider_names[table->provider], device->name,
                           device->left_out);
        }
}

static void plan(struct check *check)
{
    const struct findings *findings = &check->findings;
    bool takes_part = false;
    for (size_t i = 0; i < findings->rank_count; i++)
        takes_part |= findings->ranks[i] == check->job->rank;
    for (size_t i = 0; i < findings->rank_count && takes_part; i++)
        if (findings->ranks[i] != check->job->rank)
            add_trials_with(&check->round, findings->ranks[i]);
    if (takes_part)
        add_broken_ports(check);
}

static pp_status play(struct check *check, bool lower_calls)
{
    struct round *round = &check->round;
    round->lower_calls = lower_calls;
    pp_status status = meet(check);
    if (status != PP_OK)
        return status;
    run_round(round);
    status = meet(check);
    end_round(round);
    for (size_t i = 0; i < round->count; i++) {
        const struct trial *trial = &round->trials[i];
        if (!is_caller(round, trial))
            continue;
        struct result *result = add_result(check, trial->rank, trial->rail->provider,
                                           trial->our_device, trial->failure);
        PPI_SET_NAME(result->their_device, trial->their_device);
    }
    return status;
}

#define TERMINATE(array) ((array)[sizeof(array) - 1] = '\0')

/* Drops the padding, and makes what other ranks sent safe to print. */
static void sift(struct findings *findings, struct result *all, size_t count, uint32_t size)
{
    findings->results = all;
    for (struct result *result = all; result < all + count; result++) {
        if (!*result->rail.provider || result->from >= size || result->to >= size)
            continue;
        TERMINATE(result->rail.provider);
        TERMINATE(result->rail.device);
        TERMINATE(result->their_device);
        TERMINATE(result->failure);
        findings->failures += *result->failure != '\0';
        all[findings->result_count++] = *result;
    }
}

static pp_status gather_results(struct check *check)
{
    uint32_t most = (uint32_t)check->result_count;
    pp_status status = ppi_agree(&check->agreement, PP_OK, &most);
    if (status != PP_OK)
        return status;
    check->results = resize(check->results, most, sizeof *check->results);
    memset(check->results + check->result_count, 0,
           (most - check->result_count) * sizeof *check->results);
    void *all;
    status = ppi_agreement_allgather(&check->agreement, check->results,
                                     most * sizeof *check->results, &all);
    sift(&check->findings, all, status == PP_OK ? (size_t)check->agreement.size * most : 0,
         (uint32_t)check->agreement.size);
    return status;
}

static pp_status gather_sites(struct check *check)
{
    const struct site mine = {ppi_host_name(), ppi_locality_here()};
    void *gathered;
    pp_status status = ppi_agreement_allgather(&check->agreement, &mine, sizeof mine, &gathered);
    struct site *sites = gathered;
    check->findings.sites = sites;
    for (int rank = 0; rank < check->agreement.size && status == PP_OK; rank++)
        TERMINATE(sites[rank].host.text);
    return status;
}

static pp_status run(struct check *check, const struct ppi_identity *identity)
{
    pp_status status = ppi_exchange_addresses(check->job, check->agreement.bootstrap, identity);
    if (status == PP_OK)
        status = gather_sites(check);
    if (status != PP_OK)
        return status;
    choose_ranks(&check->findings, check->agreement.size);
    plan(check);
    status = play(check, true);
    if (status == PP_OK)
        status = play(check, false);
    if (status == PP_OK)
        status = gather_results(check);
    return status;
}

static int conclude(const struct check *check, pp_status status, const struct options *options)
{
    if (status != PP_OK)
        report_failure(status, options->json && check->job->log.rank == 0);
    else if (check->job->log.rank == 0)
        (options->json ? write_findings : print_findings)(&check->findings);
    /* A launcher ends the job when the first rank fails, so none may do so before this is out. */
    fflush(stdout);
    meet(check);
    return status == PP_OK && check->findings.failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int check_rails(struct ppi_job *job, const struct options *options)
{
    /* A rank with nothing to try waits for the others in start-up's allgather. */
    job->settings.bootstrap_timeout += options->timeout;
    struct ppi_identity identity;
    pp_status status = ppi_bootstrap_join(&job->settings, &job->log, &job->bootstrap, &identity);
    if (status == PP_OK && identity.size < 2)
        status = ppi_fail(PP_ERR_ARGUMENT, "--check needs a job of two ranks or more, as in "
                                           "`pprun -H node1,node2 ppinfo --check`");
    if (status != PP_OK)
        return report_failure(status, options->json);

    job->log.rank = identity.rank;
    struct check check = {
        .job = job,
        .agreement = {job->bootstrap, identity.rank, identity.size,
                      allocate((size_t)identity.size, sizeof(struct ppi_vote))},
        .round = {.lane = job->lanes[0], .timeout = options->timeout},
    };
    int exit_status = conclude(&check, run(&check, &identity), options);
    free(check.agreement.votes);
    for (size_t i = 0; i < check.round.count; i++)
        free(check.round.trials[i].pairs);
    free(check.round.trials);
    free(check.results);
    free(check.findings.ranks);
    free((void *)check.findings.sites);
    free((void *)check.findings.results);
    return exit_status;
}
