/* Names the counters, adds them up over lanes and rails, and writes them out at close. */
#include "core/engine/counters.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/lost_ranks.h"

static uint64_t job_total(const struct ppi_job *job, enum ppi_counter counter)
{
    uint64_t total = 0;
    for (int i = 0; i < job->lane_count; i++) {
        total += job->lanes[i]->counters[counter];
        if ((int)counter < PPI_TRAFFIC_COUNTERS)
            total += job->lanes[i]->connected_counters[counter];
    }
    return total;
}

/* ---- The counters of each rail ---- */

/* Indexes into a rail's names. */
enum { FRAME_BYTES, RMA_BYTES, RAIL_COUNTERS };
static const char *const rail_counters[RAIL_COUNTERS] = {"frame_bytes", "rma_bytes"};

struct ppi_rail_names {
    atomic_int count, rail_count;
    int of_rail[PPI_MAX_RAILS]; /* Each rail's index into `names`. */
    char names[PPI_MAX_RAILS][RAIL_COUNTERS][48];
};

static void name_rail(struct ppi_rail_names *all, const char *name, bool may_share)
{
    char(*names)[sizeof **all->names] = all->names[all->count];
    for (int kind = 0; kind < RAIL_COUNTERS; kind++)
        snprintf(names[kind], sizeof *names, "%s:%s", rail_counters[kind], name);
    int index = may_share ? 0 : all->count;
    while (strcmp(all->names[index][0], names[0]) != 0)
        index++;
    all->of_rail[all->rail_count] = index;
    all->rail_count++;
    all->count += index == all->count;
}

pp_status ppi_counters_name_rails(struct ppi_job *job, const struct ppi_address_table *table)
{
    if (!job->rail_names && !(job->rail_names = calloc(1, sizeof *job->rail_names)))
        return ppi_out_of_memory("the names of counters");
    for (int i = 0; i < table->rail_count; i++) {
        const struct ppi_rail *rail = job->lanes[0]->rails[table->first_rail + i];
        const char *device = table->nic_room > 0 ? table->contact->nics[i].name : "";
        name_rail(job->rail_names, *device ? device : rail->provider, rail->is_service);
    }
    return PP_OK;
}

static bool has_rail_names(const struct ppi_job *job)
{
    return job->phase == PPI_RUNNING || job->phase == PPI_CLOSING;
}

static int count_named_rails(const struct ppi_job *job)
{
    return has_rail_names(job) ? job->rail_names->rail_count : 0;
}

static uint64_t rail_total(const struct ppi_job *job, int index, int kind)
{
    uint64_t total = 0;
    for (int i = 0; i < job->lane_count; i++) {
        const struct ppi_rail *rail = job->lanes[i]->rails[index];
        total += kind == FRAME_BYTES ? rail->frame_bytes : rail->rma_bytes;
    }
    return total;
}

static uint64_t name_total(const struct ppi_job *job, int name, int kind)
{
    uint64_t total = 0;
    for (int rail = 0; rail < count_named_rails(job); rail++)
        total += job->rail_names->of_rail[rail] == name ? rail_total(job, rail, kind) : 0;
    return total;
}

/* ---- Counters that are derived from others, so that sending need not count them ---- */

static uint64_t inline_sent(const struct ppi_job *job)
{
    const uint64_t large = job_total(job, PPI_EAGER_SENT) + job_total(job, PPI_RENDEZVOUS_SENT);
    const uint64_t all =
        job_total(job, PPI_PARCELS_SENT) + job_total(job, PPI_COLLECTIVE_MESSAGES_SENT);
    /* Another thread may be halfway through counting a parcel. */
    return all - ppi_min(large, all);
}

static uint64_t frame_bytes(const struct ppi_job *job)
{
    uint64_t total = 0;
    for (int rail = 0; rail < count_named_rails(job); rail++)
        total += rail_total(job, rail, FRAME_BYTES);
    return total;
}

static uint64_t registrations(const struct ppi_job *job)
{
    uint64_t total = 0;
    for (int rail = 0; rail < count_named_rails(job); rail++)
        for (int i = 0; i < job->lane_count; i++)
            total += job->lanes[i]->rails[rail]->registrations;
    return total;
}

static uint64_t frame_capacity(const struct ppi_job *job)
{
    return (job_total(job, PPI_FRAMES_SENT) + job_total(job, PPI_EXTRA_CREDITS)) * PPI_FRAME_SIZE;
}

static uint64_t peers_connected(const struct ppi_job *job)
{
    return job->connections.opened;
}

static uint64_t peers_lost(const struct ppi_job *job)
{
    return job->connections.lost +
           (has_rail_names(job) ? ppi_lost_ranks_count(job->losses.table, PPI_FAILED_RANKS) : 0);
}

/* ---- Look-up by name ---- */

static const struct row {
    const char *name;
    enum ppi_counter counter;
    bool ends_line;                                /* Ends a line of the `stats` output. */
    uint64_t (*derive)(const struct ppi_job *job); /* If set, it replaces `counter`. */
} rows[] = {
    {.name = "parcels_sent", PPI_PARCELS_SENT},
    {.name = "parcels_handled", PPI_PARCELS_HANDLED},
    {.name = "letters_sent", PPI_COLLECTIVE_MESSAGES_SENT},
    {.name = "letter_bytes", PPI_COLLECTIVE_BYTES, .ends_line = true},
    {.name = "inline_sent", .derive = inline_sent},
    {.name = "pushed_sent", PPI_EAGER_SENT},
    {.name = "rendezvous_sent", PPI_RENDEZVOUS_SENT, .ends_line = true},
    {.name = "frames_sent", PPI_FRAMES_SENT},
    {.name = "frame_bytes", .derive = frame_bytes},
    {.name = "frame_capacity", .derive = frame_capacity, .ends_line = true},
    {.name = "control_frames_sent", PPI_CONTROL_FRAMES_SENT},
    {.name = "credit_stalls", PPI_CREDIT_STALLS, .ends_line = true},
    {.name = "rma_bytes", PPI_RMA_BYTES},
    {.name = "copied_bytes", PPI_COPIED_BYTES},
    {.name = "stripes", PPI_STRIPES},
    {.name = "registrations", .derive = registrations, .ends_line = true},
    {.name = "signals_in_cq_data", PPI_SIGNALS_IN_CQ_DATA},
    {.name = "signals_in_frames", PPI_SIGNALS_IN_FRAMES},
    {.name = "signals_following", PPI_SIGNALS_FOLLOWING, .ends_line = true},
    {.name = "links", PPI_LINKS},
    {.name = "failovers", PPI_FAILOVERS, .ends_line = true},
    {.name = "calls_timed_out", PPI_CALLS_TIMED_OUT},
    {.name = "calls_refused", PPI_CALLS_REFUSED},
    {.name = "peers_connected", .derive = peers_connected},
    {.name = "peers_lost", .derive = peers_lost, .ends_line = true},
};
enum { ROWS = sizeof rows / sizeof *rows };

/* The rails' counters follow the rows. Returns NULL beyond the last counter. */
static const char *name_at(const struct ppi_job *job, int index)
{
    if (index < ROWS)
        return rows[index].name;
    const int rail = (index - ROWS) / RAIL_COUNTERS, kind = (index - ROWS) % RAIL_COUNTERS;
    return has_rail_names(job) && rail < job->rail_names->count ? job->rail_names->names[rail][kind]
                                                                : NULL;
}

static uint64_t value_at(const struct ppi_job *job, int index)
{
    if (index >= ROWS)
        return name_total(job, (index - ROWS) / RAIL_COUNTERS, (index - ROWS) % RAIL_COUNTERS);
    const struct row *row = &rows[index];
    return row->derive ? row->derive(job) : job_total(job, row->counter);
}

const char *pp_counter_name(const pp_port *port, int index)
{
    return port && index >= 0 ? name_at(port->job, index) : NULL;
}

pp_status pp_counter(const pp_port *port, const char *name, uint64_t *value)
{
    if (!port || !name || !value)
        return ppi_fail(PP_ERR_ARGUMENT,
                        "pp_counter needs a port, a name and a place for the value");
    const char *known;
    for (int index = 0; (known = name_at(port->job, index)); index++)
        if (strcmp(name, known) == 0) {
            *value = value_at(port->job, index);
            return PP_OK;
        }
    return ppi_fail(PP_ERR_ARGUMENT,
                    "pp_counter: this rank has no counter '%.200s'; pp_counter_name lists them",
                    name);
}

void ppi_counters_log(const struct ppi_job *job)
{
    struct ppi_line line = {0};
    const char *name;
    for (int index = 0; (name = name_at(job, index)); index++) {
        const uint64_t value = value_at(job, index);
        ppi_line_add(&line, "%s%s=%" PRIu64, line.length ? " " : "", name, value);
        if (index < ROWS && rows[index].derive == frame_capacity)
            ppi_line_add(&line, " frame_fill=%.1f%%",
                         value ? 100 * (double)frame_bytes(job) / (double)value : 0);
        if (index < ROWS ? rows[index].ends_line : (index - ROWS) % RAIL_COUNTERS == RMA_BYTES) {
            ppi_log_stats(&job->log, &line);
            line = (struct ppi_line){0};
        }
    }
}
