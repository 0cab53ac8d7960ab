/* Opens and ends simulated processes, and takes their connections through a session's steps. */
#include "tests/sim/sessions.h"

#include <stdlib.h>

#include "base/units.h"
#include "core/engine/life_cycle.h"
#include "tests/sim/link.h"
#include "tests/sim/rank.h"
#include "tests/sim/world.h"

static void travel(const struct network *network)
{
    world_sleep(world_chance(950) ? sim_later(network) - world_now() : world_random(PPI_SECOND));
}

/* Also charges that process for what the fiber allocates next. */
static bool is_running(const struct session_end *end)
{
    heap_charge(&end->process->account);
    return end->process->port && end->process->incarnation == end->incarnation;
}

static void close_end(void *argument)
{
    struct session_end *end = argument, *ends = end->session->ends;
    if (is_running(end)) {
        end->connection->session = NULL;
        ppi_connection_release(end->connection);
    }
    end->connection = NULL;
    travel(end->process->network);
    const struct session_end *other = &ends[end == ends];
    if (other->connection && is_running(other))
        ppi_connection_end(other->connection, "its session has ended");
}

static void note_end(struct ppi_connection *connection)
{
    world_spawn(close_end, connection->session);
}

void process_open(struct process *process, const char *settings)
{
    struct network *network = process->network;
    process->account = (struct account){0};
    process->incarnation++;
    network->is_dead[process->place] = network->has_vanished[process->place] = false;
    heap_charge(&process->account);
    process->port = rank_open(network, process->place, settings);
    const struct ppi_job *job = process->port->job;
    for (int lane = 0; lane < SIM_LANES; lane++)
        for (int i = 0; i < job->rail_count; i++) {
            job->lanes[lane]->rails[i]->is_service = true;
            sim_rail_of(job->lanes[lane]->rails[i])->key = process->incarnation;
        }
}

void process_start(struct process *process)
{
    rank_start(process->port, 0, 1);
    rank_start_background(process->port);
    process->port->job->id = (uint64_t)process->incarnation << 16 | (uint64_t)process->place;
    ppi_connections_watch(&process->port->job->connections, note_end);
    process->is_open = true;
}

void process_end(struct process *process, bool crashes)
{
    pp_port *port = process->port;
    process->is_open = false;
    rank_stop_background(port);
    if (crashes) {
        network_kill(process->network, process->place);
        ppi_job_cut_off(port->job);
    } else {
        const pp_status status = ppi_job_close(port->job);
        world_check(status == PP_OK || process->account.failures > 0);
    }
    process->port = NULL;
    rank_free(port);
    if (process->account.bytes != 0)
        world_fail("process %d has leaked %zu bytes", process->place, process->account.bytes);
}

static bool create_end(struct session *session, int side)
{
    struct session_end *end = &session->ends[side];
    if (!is_running(end) || !end->process->is_open ||
        ppi_connection_create(end->process->port->job, side == CALLER, &end->connection,
                              &(struct ppi_error){0}) != PP_OK)
        return false;
    end->connection->session = end;
    end->number = end->connection->number;
    return true;
}

static bool is_negotiating(const struct session_end *end)
{
    return is_running(end) && end->connection && end->connection->state == PPI_NEGOTIATING;
}

/* What the other end's contact says. All processes have the same actions. */
static bool read_contact(const struct session_end *end, const struct session_end *other)
{
    if (!is_negotiating(other) || !is_negotiating(end))
        return false;
    const struct ppi_job *job = end->process->port->job, *their_job = other->process->port->job;
    const size_t row_size = job->actions.count * sizeof(uint32_t);
    struct ppi_remote_port *remote = &end->connection->remote;
    *remote = (struct ppi_remote_port){.job = their_job->id,
                                       .number = (uint32_t)other->number,
                                       .lane_count = SIM_LANES,
                                       .key = {other->incarnation},
                                       .action_numbers = malloc(row_size),
                                       .tables = malloc(sizeof *remote->tables)};
    if (!remote->action_numbers || !remote->tables)
        return false;
    memcpy(remote->action_numbers, job->actions.numbers, row_size);
    *remote->tables = job->address_tables[0];
    remote->table_count = 1;
    remote->tables->entries = (struct ppi_packed){0};
    return ppi_pack(&remote->tables->entries, their_job->address_tables[0].contact, 1,
                    ppi_address_table_entry_size(remote->tables, SIM_LANES));
}

static bool open_end(struct session_end *end, pp_connect_handler announce)
{
    if (!is_negotiating(end))
        return false;
    ppi_connection_open(end->connection, end->process->port, announce, end);
    return true;
}

bool session_connect(struct session *session, struct process *caller, struct process *listener,
                     pp_connect_handler announce)
{
    struct session_end *ours = &session->ends[CALLER], *theirs = &session->ends[LISTENER];
    *ours = (struct session_end){session, caller, caller->incarnation, NULL, -1};
    *theirs = (struct session_end){session, listener, listener->incarnation, NULL, -1};
    bool goes_on = create_end(session, LISTENER);
    travel(caller->network);
    goes_on = goes_on && create_end(session, CALLER) && read_contact(ours, theirs);
    travel(caller->network);
    goes_on = goes_on && read_contact(theirs, ours) && open_end(theirs, announce);
    travel(caller->network);
    goes_on = goes_on && open_end(ours, announce);
    for (int side = LISTENER; side >= CALLER; side--)
        if (is_running(&session->ends[side]) && !goes_on && session->ends[side].connection)
            ppi_connection_end(session->ends[side].connection, "the session was not opened");
    return goes_on;
}
