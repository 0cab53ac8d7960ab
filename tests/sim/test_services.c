/* Clients connect to a server, call it, and leave in every way, while links break, allocations fail
 * and the server restarts. Every parcel must reach its own session once and in order, and every
 * callback must run once. */
#include <stdlib.h>

#include "base/units.h"
#include "tests/sim/payloads.h"
#include "tests/sim/rank.h"
#include "tests/sim/seeds.h"
#include "tests/sim/sessions.h"
#include "tests/sim/world.h"

enum { SERVER, MAX_PLACES = 4, MAX_VISITS = 4, MAX_PARCELS = 20 };
enum farewell { DELIVERS, CUTS_OFF, CLOSES, CRASHES, FAREWELLS };

/* One client's connection. The arrays of two are by CALLER and LISTENER. */
struct visit {
    struct session session;
    bool is_announced[2], has_heard[2], has_parted[2], is_disconnected[2];
    bool promises_delivery;
    uint32_t sent[SIM_LANES], handled[SIM_LANES];
    int pending; /* The client's completions and calls. */
};

static struct {
    struct network network;
    struct process processes[MAX_PLACES];
    struct visit visits[MAX_PLACES * MAX_VISITS];
    int visit_count, clients_left;
    bool lacks_memory;
    pp_action action;
} run;

static struct {
    unsigned farewells[FAREWELLS], restarts, dismissals, deliveries, failed_calls, outages;
} seen;

static bool has_lacked_memory(void)
{
    for (int i = 0; i < MAX_PLACES; i++)
        run.lacks_memory |= run.processes[i].account.failures > 0;
    return run.lacks_memory;
}

static bool is_broken(const struct visit *visit)
{
    const struct session_end *server = &visit->session.ends[LISTENER];
    return visit->has_parted[LISTENER] || has_lacked_memory() || !server->process->is_open ||
           server->process->incarnation != server->incarnation;
}

static bool succeeded(const struct visit *visit, pp_status status)
{
    if (status == PP_OK || is_broken(visit) || visit->has_parted[CALLER])
        return status == PP_OK;
    world_fail("%s: %s", pp_strerror(status), pp_last_error());
}

static struct visit *visit_of(const struct process *process, int number)
{
    for (struct visit *visit = run.visits; visit < run.visits + run.visit_count; visit++) {
        const struct session_end *end = &visit->session.ends[process->place == SERVER];
        if (end->process == process && end->incarnation == process->incarnation &&
            end->number == number)
            return visit;
    }
    world_fail("process %d was told of a peer %d that it never had", process->place, number);
}

/* ---- Callbacks ---- */

static void on_connect(pp_port *lane, int number, void *user)
{
    const struct session_end *end = user;
    bool *is_announced = &((struct visit *)end->session)->is_announced[end - end->session->ends];
    world_check(lane->index == 0 && number == end->number && !*is_announced);
    *is_announced = true;
}

static void on_loss(pp_port *lane, int number, void *user)
{
    const struct process *process = user;
    struct visit *visit = visit_of(process, number);
    const int side = process->place == SERVER;
    world_check(lane->index == 0 && visit->is_announced[side] && !visit->has_heard[side]);
    world_check(!visit->is_disconnected[side]);
    world_check(is_broken(visit) || (side == LISTENER && visit->has_parted[CALLER]));
    visit->has_heard[side] = true;
}

static void on_request(pp_port *lane, const pp_parcel *request, void *user)
{
    const struct payload_header *header = payloads_check(request);
    struct visit *visit = visit_of(user, request->source);
    world_check(visit == &run.visits[header->hops] && header->lane == lane->index);
    world_check(visit->is_announced[LISTENER]);
    /* The end of a connection is reported on lane 0, after that lane's own parcels. */
    world_check(lane->index > 0 ||
                !(visit->has_heard[LISTENER] || visit->is_disconnected[LISTENER]));
    /* A parcel for which there was no memory leaves a gap. */
    uint32_t *next = &visit->handled[lane->index];
    world_check(header->number == *next || (header->number > *next && has_lacked_memory()));
    *next = header->number + 1;
    succeeded(visit, pp_reply(lane, request, request->data, request->size));
}

static void on_reply(pp_port *lane, const pp_parcel *reply, void *user)
{
    struct visit *visit = user;
    const struct payload_header *header = reply->data;
    world_check(visit->pending-- > 0 && reply->source == visit->session.ends[CALLER].number);
    if (succeeded(visit, reply->status))
        world_check(visit == &run.visits[header->hops] && header->lane == lane->index);
    else
        seen.failed_calls++;
}

struct loan {
    struct visit *visit;
    struct payload payload;
};

static void on_sent(pp_port *lane, pp_status status, void *user)
{
    (void)lane;
    struct loan *loan = user;
    succeeded(loan->visit, status == PP_AGAIN ? PP_OK : status);
    world_check(loan->visit->pending-- > 0);
    for (size_t i = 0; i < loan->payload.chunk_count; i++)
        poison_and_free(loan->payload.chunks[i]);
    free(loan);
}

static void on_disconnected(pp_port *lane, pp_status status, void *is_disconnected)
{
    (void)lane;
    world_check(status == PP_OK && !*(bool *)is_disconnected);
    *(bool *)is_disconnected = true;
}

/* ---- The processes ---- */

static void begin(struct process *process)
{
    process_open(process, world_chance(500) ? "credit_window=16K" : "");
    world_ok(pp_register(process->port, "request", on_request, process, &run.action));
    pp_on_peer_lost(process->port, on_loss, process);
    process_start(process);
    if (world_chance(60))
        process->account.fails_in = 1 + (unsigned)world_random(8U << world_random(5));
}

static void end(struct process *process, bool crashes)
{
    has_lacked_memory();
    process_end(process, crashes);
    has_lacked_memory();
}

static void poll_lanes(const struct process *process)
{
    for (int i = 0; i < SIM_LANES; i++)
        pp_wait(pp_lane(process->port, i), world_chance(500));
    if (world_chance(20))
        world_sleep(world_random(20 * PPI_MILLISECOND));
}

static bool disconnect(struct visit *visit, int side, int timeout_ms)
{
    const struct session_end *end = &visit->session.ends[side];
    visit->has_parted[side] = true;
    return pp_disconnect(end->process->port, end->number, timeout_ms,
                         (pp_done){on_disconnected, &visit->is_disconnected[side]}) == PP_OK;
}

static void call(struct visit *visit, pp_port *lane)
{
    const struct payload_header header = {visit->sent[lane->index], (uint16_t)lane->index,
                                          (uint16_t)(visit - run.visits), 0};
    struct loan *loan = sim_allocate(sizeof *loan);
    *loan = (struct loan){visit, payloads_make(header, world_random(3))};
    const struct payload *payload = &loan->payload;
    const pp_status status =
        pp_post_call(lane, visit->session.ends[CALLER].number, run.action, payload->body.data,
                     payload->body.size, payload->chunks, payload->chunk_count,
                     (pp_done){on_sent, loan}, -1, on_reply, visit, NULL);
    world_check(status != PP_OK || !visit->has_heard[CALLER]);
    poison_and_free(payload->body);
    visit->pending += 1 + (status == PP_OK);
    visit->sent[lane->index] += status == PP_OK;
    if (status != PP_OK)
        on_sent(lane, status, loan);
}

static void pay_visit(struct process *client, struct visit *visit)
{
    while (!visit->is_announced[CALLER])
        poll_lanes(client);
    for (uint64_t left = world_random(MAX_PARCELS); left > 0; left--) {
        call(visit, pp_lane(client->port, (int)world_random(SIM_LANES)));
        if (world_chance(300))
            poll_lanes(client);
    }
    for (const bool waits = world_chance(400); waits && visit->pending > 0;)
        poll_lanes(client);

    const enum farewell farewell = (enum farewell)world_random(FAREWELLS);
    seen.farewells[farewell]++;
    visit->has_parted[CALLER] = true;
    visit->promises_delivery = farewell == DELIVERS || farewell == CLOSES;
    if (farewell <= CUTS_OFF && disconnect(visit, CALLER, farewell == DELIVERS ? -1 : 0)) {
        while (!visit->is_disconnected[CALLER] || visit->pending > 0)
            poll_lanes(client);
        return;
    }
    end(client, farewell == CRASHES);
    world_check(visit->pending == 0);
    begin(client);
}

static void cause_outage(void *mask)
{
    world_sleep(world_random(10 * PPI_MILLISECOND));
    *(unsigned *)mask = 1 + (unsigned)world_random((1U << SIM_RAILS) - 1);
    world_sleep(world_random(2 * PPI_SECOND));
    *(unsigned *)mask = 0;
    seen.outages++;
}

static void be_client(void *argument)
{
    struct process *client = argument;
    begin(client);
    if (world_chance(100))
        world_spawn(cause_outage, &run.network.blocked_in[client->place]);
    for (int i = 0; i < MAX_VISITS; i++) {
        struct visit *visit = &run.visits[run.visit_count++];
        if (session_connect(&visit->session, client, &run.processes[SERVER], on_connect))
            pay_visit(client, visit);
        visit->has_parted[CALLER] = true;
    }
    end(client, false);
    run.clients_left--;
}

static void dismiss_a_client(const struct process *server)
{
    struct visit *visit = &run.visits[world_random(MAX_PLACES * MAX_VISITS)];
    if (visit->is_announced[LISTENER] && !visit->has_parted[LISTENER] &&
        visit->session.ends[LISTENER].incarnation == server->incarnation)
        seen.dismissals += disconnect(visit, LISTENER, (int)world_random(3));
}

static void be_server(void *argument)
{
    struct process *server = argument;
    begin(server);
    const unsigned trouble = world_chance(500) ? 0 : 50;
    while (run.clients_left > 0) {
        poll_lanes(server);
        if (world_chance(trouble))
            dismiss_a_client(server);
        if (server->incarnation < 3 && world_chance(trouble)) {
            end(server, world_chance(500));
            begin(server);
            seen.restarts++;
        }
    }
    /* A server that never forgets a client runs into the world's limit on time here. */
    for (int i = 0; i < SIM_LANES; i++)
        while (ppi_connection_count(server->port->job) > 0 ||
               pp_lane(server->port, i)->connection_count > 0)
            poll_lanes(server);
    for (const struct visit *visit = run.visits; visit < run.visits + run.visit_count; visit++) {
        if (!visit->is_announced[LISTENER] || is_broken(visit))
            continue;
        world_check(visit->has_heard[LISTENER]);
        world_check(!visit->promises_delivery ||
                    memcmp(visit->sent, visit->handled, sizeof visit->sent) == 0);
        seen.deliveries += visit->promises_delivery;
    }
    end(server, false);
}

static const char *run_seed(void)
{
    memset(&run, 0, sizeof run);
    run.clients_left = 1 + (int)world_random(MAX_PLACES - 1);
    network_shape_at_random(&run.network, MAX_PLACES);
    memset(run.network.is_local, 0, sizeof run.network.is_local);
    for (int place = 0; place <= run.clients_left; place++) {
        run.processes[place] = (struct process){&run.network, .place = place};
        world_spawn(place == SERVER ? be_server : be_client, &run.processes[place]);
    }
    return world_run();
}

static void check_coverage(void)
{
    for (int i = 0; i < FAREWELLS; i++)
        assert_true(seen.farewells[i]);
    assert_true(seen.restarts && seen.dismissals && seen.deliveries && seen.failed_calls);
    assert_true(seen.outages);
}

int main(int argc, char **argv)
{
    return seeds_main(argc, argv, run_seed, check_coverage);
}
