/* Builds a simulated rank's job, in place of assembly/ and system/. */
#include "tests/sim/rank.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/units.h"
#include "core/engine/background.h"
#include "core/engine/life_cycle.h"
#include "core/state/lost_ranks.h"
#include "core/state/peer.h"
#include "system/pages.h"
#include "tests/sim/link.h"
#include "tests/sim/world.h"

struct waiter {
    struct ppi_waiter waiter;
    bool is_woken;
    uint64_t deadline; /* When the descriptor that pp_arm armed becomes readable. */
    uint64_t alarm;
};

struct sleeper {
    const struct ppi_sleeper *sleepers;
    int count;
    uint64_t deadline;
};

static uint64_t now(void)
{
    return world_now();
}

/* Each progress round calls this once, so time passes for a rank that spins. */
static uint64_t tick(void)
{
    world_spend(100);
    return world_now() - world_now() % (4 * PPI_MILLISECOND);
}

static uint64_t next_time_of_rails(const pp_port *lane)
{
    uint64_t time = PPI_NEVER;
    for (int k = 0; k < lane->job->rail_count; k++)
        time = ppi_min(time, network_next_time(lane->rails[k]));
    return time;
}

static uint64_t wakes_at(void *context)
{
    const struct sleeper *sleeper = context;
    uint64_t time = sleeper->deadline;
    for (int i = 0; i < sleeper->count; i++) {
        const pp_port *lane = sleeper->sleepers[i].lane;
        if (((struct waiter *)lane->waiter)->is_woken)
            return 0;
        time = ppi_min(time, next_time_of_rails(lane));
    }
    return time;
}

static void sleep_on(struct ppi_sleeper *sleepers, int count, uint64_t deadline)
{
    world_wait(wakes_at, &(struct sleeper){sleepers, count, deadline});
    for (int i = 0; i < count; i++)
        ((struct waiter *)sleepers[i].lane->waiter)->is_woken = false;
}

static void wake(struct ppi_waiter *waiter, uint64_t wake_fds)
{
    (void)wake_fds;
    ((struct waiter *)waiter)->is_woken = true;
}

static pp_status arm(pp_port *lane, uint64_t deadline)
{
    struct waiter *waiter = (struct waiter *)lane->waiter;
    waiter->is_woken = false;
    waiter->deadline = deadline;
    return PP_OK;
}

pp_status rank_wait(pp_port *lane)
{
    if (world_chance(500))
        return pp_wait(lane, -1);
    const pp_status status = pp_arm(lane);
    if (status == PP_OK)
        world_wait(wakes_at, &(struct sleeper){&(struct ppi_sleeper){.lane = lane}, 1,
                                               ((struct waiter *)lane->waiter)->deadline});
    pp_progress(lane);
    return status == PP_AGAIN ? PP_OK : status;
}

static void set_alarm(struct ppi_waiter *waiter, uint64_t time)
{
    ((struct waiter *)waiter)->alarm = time;
}

struct ppi_background_thread {
    struct ppi_job *job; /* NULL once the thread is to stop. */
    struct ppi_background_sleep sleeps[SIM_LANES];
};

static uint64_t lane_is_due_at(const struct ppi_background_thread *thread, int index)
{
    const pp_port *lane = thread->job->lanes[index];
    const struct ppi_background_sleep *sleep = &thread->sleeps[index];
    return ppi_min(ppi_min(sleep->deadline, ((const struct waiter *)lane->waiter)->alarm),
                   sleep->watches_rails ? next_time_of_rails(lane) : PPI_NEVER);
}

static uint64_t thread_is_due_at(void *context)
{
    const struct ppi_background_thread *thread = context;
    uint64_t time = thread->job ? PPI_NEVER : 0;
    for (int i = 0; thread->job && i < SIM_LANES; i++)
        time = ppi_min(time, lane_is_due_at(thread, i));
    return time;
}

static void run_background(void *context)
{
    struct ppi_background_thread *thread = context;
    for (; thread->job; world_wait(thread_is_due_at, thread))
        for (int i = 0; i < SIM_LANES; i++) {
            pp_port *lane = thread->job->lanes[i];
            if (lane_is_due_at(thread, i) > world_now())
                continue;
            if (((struct waiter *)lane->waiter)->alarm <= world_now())
                set_alarm(lane->waiter, PPI_NEVER);
            world_spend(100);
            thread->sleeps[i] = ppi_background_run(lane);
        }
    free(thread);
}

void rank_start_background(pp_port *port)
{
    struct ppi_background_thread *thread = sim_allocate(sizeof *thread);
    *thread = (struct ppi_background_thread){.job = port->job};
    port->job->background_thread = thread;
    world_spawn_thread(run_background, thread);
}

void rank_stop_background(pp_port *port)
{
    if (port->job->background_thread)
        port->job->background_thread->job = NULL;
    port->job->background_thread = NULL;
}

static void destroy(struct ppi_waiter *waiter)
{
    free(waiter);
}

static const struct ppi_waiter_ops ops = {.now = now,
                                          .tick = tick,
                                          .fast_clock = now,
                                          .sleep = sleep_on,
                                          .wake = wake,
                                          .set_alarm = set_alarm,
                                          .arm = arm,
                                          .destroy = destroy};

void rank_expect_ok(pp_status status, const char *call)
{
    if (status != PP_OK)
        world_fail("%s: %s: %s", call, pp_strerror(status), pp_last_error());
}

static int rail_count_of(const struct network *network, int rank)
{
    return network->rail_counts[rank] ? network->rail_counts[rank] : 2;
}

/* A rail's address is its index, and for connected peers its process's place in the network. */
static void describe(const struct network *network, int rank, const struct ppi_address_table *table)
{
    struct ppi_contact *contact = table->contact;
    uint8_t *entry = (uint8_t *)contact;
    contact->nic_count = (uint8_t)rail_count_of(network, rank);
    contact->links = network->links;
    contact->most_nics = network->most_nics ? network->most_nics : PPI_MAX_PAIRS;
    for (int index = 0; index < contact->nic_count; index++) {
        snprintf(contact->nics[index].name, sizeof contact->nics[index].name, "sim%d", index);
        for (int lane = 0; lane < SIM_LANES; lane++)
            memcpy(&entry[ppi_address_table_address_offset(table, lane, index)],
                   (uint8_t[]){(uint8_t)index, (uint8_t)rank}, 2);
    }
}

void rank_share_entries(struct ppi_address_table *table, uint8_t *entries, int rank)
{
    static uint32_t every_place[SIM_ENTRY_ROOM];
    const size_t size = ppi_address_table_entry_size(table, SIM_LANES);
    for (uint32_t place = 0; place < size; place++)
        every_place[place] = place;
    table->entries = (struct ppi_packed){every_place, size, entries, entries};
    table->contact = (struct ppi_contact *)(entries + (size_t)rank * size);
}

/* The table comes first, so the core prefers shm wherever it reaches. */
static void add_shm_rails(struct network *network, int rank, struct ppi_job *job)
{
    job->address_tables[job->address_table_count++] = (struct ppi_address_table){
        .reach = PPI_REACHES_HOST, .first_rail = job->rail_count, .rail_count = 1};
    struct ppi_rail *rails[SIM_LANES];
    for (int lane = 0; lane < SIM_LANES; lane++)
        rails[lane] = shm_open_rail(network, rank, lane);
    ppi_job_add_rails(job, rails);
}

static void fill_address_table(struct network *network, int rank, struct ppi_job *job)
{
    struct ppi_address_table *table = &job->address_tables[job->address_table_count++];
    *table = (struct ppi_address_table){.nic_room = SIM_RAILS,
                                        .rail_room = SIM_RAILS,
                                        .address_size = PPI_ALIGNMENT,
                                        .rail_count = rail_count_of(network, rank)};
    if (SIM_MAX_RANKS * ppi_address_table_entry_size(table, SIM_LANES) > sizeof network->entries)
        abort();
    rank_share_entries(table, network->entries, rank);
    describe(network, rank, table);
}

pp_port *rank_open(struct network *network, int rank, const char *settings)
{
    char text[256];
    snprintf(text, sizeof text, "lanes=%d %s", SIM_LANES, settings);
    struct ppi_job *job;
    if (ppi_job_create(text, &job) != PP_OK) {
        fprintf(stderr, "%s\n", pp_last_error());
        abort();
    }
    job->is_oversubscribed = true;
    job->heap.pages.ops = &ppi_memfd_pages;
    for (int lane = 0; lane < job->lane_count; lane++) {
        job->lanes[lane]->waiter = sim_allocate(sizeof(struct waiter));
        job->lanes[lane]->waiter->ops = &ops;
    }
    for (int index = 0; index < rail_count_of(network, rank); index++) {
        struct ppi_rail *rails[SIM_LANES];
        for (int lane = 0; lane < job->lane_count; lane++)
            rails[lane] = network_open_rail(network, rank, lane, index);
        ppi_job_add_rails(job, rails);
    }
    if (network->is_local[rank])
        add_shm_rails(network, rank, job);
    fill_address_table(network, rank, job);
    return job->lanes[0];
}

void rank_start(pp_port *port, int rank, int size)
{
    world_ok(ppi_job_start(port->job, rank, size));
}

void rank_close(pp_port *port)
{
    rank_stop_background(port);
    world_ok(ppi_job_close(port->job));
    rank_free(port);
}

bool rank_has_given_up_on(const pp_port *port, int other)
{
    const struct ppi_job *job = port->job;
    for (int i = 0; i < job->lane_count; i++) {
        const struct ppi_peer *peer = job->lanes[i]->peers ? job->lanes[i]->peers[other] : NULL;
        if (peer && peer->failure == PP_ERR_MEMORY)
            return true;
    }
    return ppi_is_gone(job, other);
}

void rank_free(pp_port *port)
{
    struct ppi_job *job = port->job;
    for (int i = 0; i < job->lane_count; i++)
        world_check(job->lanes[i]->backlog == 0 && job->lanes[i]->budget.used == 0);
    ppi_job_free(job);
}

uint64_t rank_counter(const pp_port *port, const char *name)
{
    uint64_t value;
    world_ok(pp_counter(port, name, &value));
    return value;
}
