/* ppinfo --check. It joins the job, has one rank of each host test every pair of devices, and
 * gathers the results. The results travel only over the bootstrap's connections, so a dead rail
 * cannot hold them up. */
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
    struct check_report report;
    struct result *results; /* This rank's results. */
    size_t result_count;
};

static pp_status barrier(const struct check *check)
{
    return ppi_agree(&check->agreement, PP_OK, &(uint32_t){0});
}

/* Chooses the first rank of each host, or every rank if there is only one host. */
static void choose_ranks(struct check_report *report, int size)
{
    report->ranks = allocate((size_t)size, sizeof *report->ranks);
    for (int rank = 0; rank < size; rank++) {
        bool is_first = true;
        for (size_t i = 0; i < report->rank_count && is_first; i++)
            is_first = !ppi_shares_network(&report->locations[report->ranks[i]].locality,
                                           &report->locations[rank].locality);
        if (is_first)
            report->ranks[report->rank_count++] = rank;
    }
    report->is_one_host = report->rank_count == 1;
    for (int rank = 1; rank < size && report->is_one_host; rank++)
        report->ranks[report->rank_count++] = rank;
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
        /* A job does not depend on a spare pair, so that pair is not tested. */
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

/* Reports the ports that are down but were meant to work, because they have an address or a setting
 * names them. */
static void add_broken_ports(struct check *check)
{
    const struct ppi_job *job = check->job;
    for (const struct ppi_address_table *table = job->address_tables;
         table < job->address_tables + job->address_table_count; table++)
        for (size_t i = 0; i < table->device_count; i++) {
            const struct ppi_device *device = &table->devices[i];
            if (device->is_missed && (device->is_named || device->address_count > 0))
                add_result(check, job->rank,
                           ppi_provider_text(&job->settings.providers, table->provider).text,
                           device->name, device->left_out);
        }
}

static void plan(struct check *check)
{
    const struct check_report *report = &check->report;
    bool takes_part = false;
    for (size_t i = 0; i < report->rank_count; i++)
        takes_part |= report->ranks[i] == check->job->rank;
    for (size_t i = 0; i < report->rank_count && takes_part; i++)
        if (report->ranks[i] != check->job->rank)
            add_trials_with(&check->round, report->ranks[i]);
    if (takes_part)
        add_broken_ports(check);
}

static pp_status run_trials(struct check *check, bool lower_connects)
{
    struct round *round = &check->round;
    round->lower_connects = lower_connects;
    pp_status status = barrier(check);
    if (status != PP_OK)
        return status;
    run_round(round);
    status = barrier(check);
    end_round(round);
    for (size_t i = 0; i < round->count; i++) {
        const struct trial *trial = &round->trials[i];
        if (!is_connector(round, trial))
            continue;
        struct result *result = add_result(check, trial->rank, trial->rail->provider,
                                           trial->our_device, trial->failure);
        PPI_SET_NAME(result->their_device, trial->their_device);
    }
    return status;
}

#define TERMINATE(array) ((array)[sizeof(array) - 1] = '\0')

/* Drops the padding of the allgather, and makes the text from other ranks safe to print. */
static void sanitize_results(struct check_report *report, struct result *all, size_t count,
                             uint32_t size)
{
    report->results = all;
    for (struct result *result = all; result < all + count; result++) {
        if (!*result->rail.provider || result->from >= size || result->to >= size)
            continue;
        TERMINATE(result->rail.provider);
        TERMINATE(result->rail.device);
        TERMINATE(result->their_device);
        TERMINATE(result->failure);
        report->failures += *result->failure != '\0';
        all[report->result_count++] = *result;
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
    sanitize_results(&check->report, all,
                     status == PP_OK ? (size_t)check->agreement.size * most : 0,
                     (uint32_t)check->agreement.size);
    return status;
}

static pp_status gather_locations(struct check *check)
{
    const struct rank_location mine = {ppi_host_name(), ppi_locality_here()};
    void *gathered;
    pp_status status = ppi_agreement_allgather(&check->agreement, &mine, sizeof mine, &gathered);
    struct rank_location *locations = gathered;
    check->report.locations = locations;
    for (int rank = 0; rank < check->agreement.size && status == PP_OK; rank++)
        TERMINATE(locations[rank].host.text);
    return status;
}

static pp_status run(struct check *check, const struct ppi_identity *identity)
{
    pp_status status = ppi_exchange_addresses(check->job, check->agreement.bootstrap, identity);
    if (status == PP_OK)
        status = gather_locations(check);
    if (status != PP_OK)
        return status;
    choose_ranks(&check->report, check->agreement.size);
    plan(check);
    status = run_trials(check, true);
    if (status == PP_OK)
        status = run_trials(check, false);
    if (status == PP_OK)
        status = gather_results(check);
    return status;
}

static int report_results(const struct check *check, pp_status status,
                          const struct options *options)
{
    if (status != PP_OK)
        report_failure(status, options->json && check->job->log.rank == 0);
    else if (check->job->log.rank == 0)
        (options->json ? write_check_report : print_check_report)(&check->report);
    /* A launcher ends the job when the first rank fails, so no rank may exit before the report is
     * printed. */
    fflush(stdout);
    barrier(check);
    return status == PP_OK && check->report.failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int check_rails(struct ppi_job *job, const struct options *options)
{
    /* A rank with nothing to test waits for the other ranks in the bootstrap's allgather. */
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
    int exit_status = report_results(&check, run(&check, &identity), options);
    free(check.agreement.votes);
    for (size_t i = 0; i < check.round.count; i++)
        free(check.round.trials[i].pairs);
    free(check.round.trials);
    free(check.results);
    free(check.report.ranks);
    free((void *)check.report.locations);
    free((void *)check.report.results);
    return exit_status;
}
