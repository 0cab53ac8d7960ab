/* Registers and tracks the writes that this rank grants, and posts the writes that peers grant. */
#include "core/parcels/grant.h"

#include "base/units.h"
#include "core/link/peer_loss.h"
#include "core/link/routes/polling.h"
#include "core/link/routes/route.h"

/* How often to check whether a rank on this host is still writing through a closed link. */
#define RECHECK (10 * PPI_MILLISECOND)

struct write {
    struct ppi_list node; /* In the peer's `writes` until it is posted. */
    struct ppi_operation operation;
    struct ppi_route *route;
    uint32_t epoch;
    struct ppi_transfer transfer;
    struct ppi_buffer *source;
    void (*end)(void *context);
    void *context;
};

static void end_grant(struct ppi_grant *grant, bool has_landed)
{
    struct ppi_rail *rail = grant->route->rail;
    if (grant->owns_registration)
        rail->ops->deregister_memory(rail, &grant->registration);
    ppi_timer_cancel(&grant->route->peer->lane->timers, &grant->recheck);
    ppi_list_remove(&grant->node);
    grant->operation->finish(grant->operation, has_landed);
}

static void cancel_unless_being_written(pp_port *lane, struct ppi_timer *recheck)
{
    struct ppi_grant *grant = PPI_OWNER(recheck, struct ppi_grant, recheck);
    struct ppi_rail *rail = grant->route->rail;
    if (rail->local_memory &&
        rail->local_memory->is_copying(rail, grant->memory.data, grant->memory.size))
        ppi_timer_set(&lane->timers, recheck, ppi_now(lane) + RECHECK);
    else
        end_grant(grant, false);
}

pp_status ppi_grant_open(struct ppi_grant *grant, struct ppi_route *route, struct ppi_buffer *to,
                         uint64_t offset, size_t size, struct ppi_error *error)
{
    pp_port *lane = route->peer->lane;
    /* A hold's key may open a whole block, and outlives the grant. Only a rank may have that. */
    const struct ppi_hold *hold =
        route->peer->connection ? NULL : ppi_buffer_hold(lane, to, route->rail, PPI_LANDING);
    grant->owns_registration = !hold;
    if (hold) {
        grant->registration = hold->registration;
        grant->registration.address += offset;
    } else {
        const pp_status status = route->rail->ops->register_memory(
            route->rail, to->data + offset, size, PP_WRITE, &grant->registration, error);
        if (status != PP_OK)
            return status;
    }
    assert(ppi_route_is_up(route));
    grant->route = route;
    grant->memory = (pp_chunk){to->data + offset, size};
    ppi_timer_init(&grant->recheck, cancel_unless_being_written);
    grant->tag = ++lane->grants.last_tag << 1 | PPI_STRIPE_TAG;
    ppi_list_append(&lane->grants.all, &grant->node);
    return PP_OK;
}

/* An unknown tag belongs to a link that has been closed since, and its stripe is granted again. */
void ppi_grants_take_landed(pp_port *lane, uint32_t tag, uint32_t source)
{
    PPI_EACH (struct ppi_grant, grant, &lane->grants.all)
        if (grant->tag == tag && !ppi_timer_is_set(&grant->recheck) &&
            grant->route->link->source == source) {
            end_grant(grant, true);
            return;
        }
}

void ppi_grants_cancel(struct ppi_route *route)
{
    PPI_EACH (struct ppi_grant, grant, &route->peer->lane->grants.all)
        if (grant->route == route)
            cancel_unless_being_written(route->peer->lane, &grant->recheck);
}

void ppi_grants_await_local_writers(pp_port *lane)
{
    for (int i = 0; i < lane->job->rail_count; i++)
        if (lane->rails[i]->local_memory)
            lane->rails[i]->local_memory->await_copies(lane->rails[i]);
    PPI_EACH (struct ppi_grant, grant, &lane->grants.all)
        if (ppi_timer_is_set(&grant->recheck))
            end_grant(grant, false);
}

static void end_write(struct write *write)
{
    if (write->end)
        write->end(write->context);
    ppi_peer_drop(write->route->peer);
    ppi_pool_give(&write->route->peer->lane->pool, write, sizeof *write);
}

static void finish_write(struct ppi_operation *operation, bool succeeded)
{
    struct write *write = PPI_OWNER(operation, struct write, operation);
    /* Closing the link tells the peer to grant the stripe again. */
    if (succeeded)
        ppi_count_on_rail(write->route->rail, write->transfer.size);
    else
        ppi_route_request_close(write->route, write->epoch);
    end_write(write);
}

bool ppi_write_is_valid(const struct ppi_route *route, const struct ppi_transfer *transfer)
{
    return route->rail->caps.write && transfer->size > 0 && transfer->tag & PPI_STRIPE_TAG;
}

bool ppi_write_queue(struct ppi_route *route, uint32_t epoch, const struct ppi_transfer *transfer,
                     struct ppi_buffer *source, void (*end)(void *context), void *context)
{
    struct ppi_peer *peer = route->peer;
    struct write *write = ppi_pool_take(&peer->lane->pool, sizeof *write);
    if (!write) {
        ppi_peer_lose_for_memory(peer);
        return false;
    }
    *write =
        (struct write){.operation = {finish_write}, route, epoch, *transfer, source, end, context};
    ppi_list_append(&peer->writes, &write->node);
    ppi_peer_hold(peer);
    ppi_peer_schedule(peer);
    return true;
}

void ppi_write_refuse(struct ppi_route *route, uint32_t epoch)
{
    if (ppi_route_has_link(route, epoch))
        ppi_route_request_close(route, epoch);
    else
        ppi_route_report_closed(route, epoch);
}

static enum ppi_outcome post_write(struct write *write)
{
    struct ppi_route *route = write->route;
    if (write->source)
        write->transfer.descriptor =
            ppi_buffer_descriptor(route->peer->lane, write->source, route->rail, PPI_SOURCE);
    return route->rail->ops->write(route->link, &write->transfer, &write->operation);
}

static void start_write(struct ppi_peer *peer, struct write *write)
{
    struct ppi_route *route = write->route;
    ppi_monitor_note_send(route);
    if (!ppi_route_has_link(route, write->epoch)) {
        /* The link may have died at this end before it came up, which the receiver cannot know. */
        ppi_route_report_closed(route, write->epoch);
        ppi_list_remove(&write->node);
        end_write(write);
    } else if (!ppi_route_is_up(route)) {
        peer->lane->changes_due = true; /* The grant overtook the event that the link is up. */
    } else if (post_write(write) == PPI_NO_ROOM) {
        ppi_peer_stall(peer, PPI_NEVER);
    } else {
        ppi_list_remove(&write->node);
        peer->lane->operations++;
        ppi_poll_often(peer->lane, route->rail);
    }
}

void ppi_writes_progress(struct ppi_peer *peer)
{
    PPI_EACH (struct write, write, &peer->writes)
        start_write(peer, write);
}
