/* The job's table of connections, and the changes of a connection's state. One lock guards them. */
#include "core/link/connection.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "core/state/threads/work_item.h"

static void lock(struct ppi_job *job)
{
    pthread_mutex_lock(&job->connections.lock);
}

static void unlock(struct ppi_job *job)
{
    pthread_mutex_unlock(&job->connections.lock);
}

static pp_port *lane_of(const struct ppi_connection_lane *part)
{
    return part->connection->job->lanes[part - part->connection->lanes];
}

void ppi_connections_init(struct ppi_connections *connections,
                          void (*review)(pp_port *lane, struct ppi_work_item *item))
{
    pthread_mutex_init(&connections->lock, NULL);
    connections->review = review;
}

static void free_connection(struct ppi_connection *connection)
{
    for (int i = 0; i < connection->remote.table_count; i++)
        ppi_packed_free(&connection->remote.tables[i].entries);
    free(connection->remote.tables);
    free(connection->remote.action_numbers);
    free(connection->reason);
    free(connection);
}

void ppi_connections_free(struct ppi_connections *connections)
{
    while (ppi_table_drain(&connections->by_owner))
        continue;
    for (void *connection; (connection = ppi_table_drain(&connections->by_number));)
        free_connection(connection);
    pthread_mutex_destroy(&connections->lock);
}

static void release(struct ppi_connection *connection)
{
    if (--connection->references > 0)
        return;
    assert(connection->state == PPI_ENDED);
    ppi_table_remove(&connection->job->connections.by_number, &connection->entry);
    free_connection(connection);
}

void ppi_connection_release(struct ppi_connection *connection)
{
    struct ppi_job *job = connection->job;
    lock(job);
    release(connection);
    unlock(job);
}

/* ---- Telling the lanes ---- */

static void involve(struct ppi_connection_lane *part)
{
    if (part->is_involved)
        return;
    part->is_involved = true;
    part->connection->references++;
    lane_of(part)->connection_count++;
}

static void notify_lanes(struct ppi_connection *connection)
{
    for (int i = 0; i < connection->job->lane_count; i++) {
        struct ppi_connection_lane *part = &connection->lanes[i];
        if (!part->is_involved || part->is_notified)
            continue;
        part->is_notified = true;
        ppi_work_item_post(lane_of(part), &part->item);
    }
}

void ppi_connection_note_review(struct ppi_connection_lane *part)
{
    lock(part->connection->job);
    part->is_notified = false;
    unlock(part->connection->job);
}

void ppi_connection_retire(struct ppi_connection_lane *part)
{
    struct ppi_job *job = part->connection->job;
    lock(job);
    if (!part->is_notified) {
        part->is_involved = false;
        lane_of(part)->connection_count--;
        /* When the job is cut off, the peers outlive the lane's part, and still refer to it. */
        if (ppi_list_is_empty(&part->peers))
            release(part->connection);
    }
    unlock(job);
}

/* ---- Beginning ---- */

static pp_status add(struct ppi_connection *connection, struct ppi_error *error)
{
    const struct ppi_job *job = connection->job;
    struct ppi_connections *connections = &connection->job->connections;
    if ((uint64_t)connections->count >= job->settings.max_peers)
        return ppi_fail_with(error, PP_ERR_LIMIT,
                             "%d peers are connected already, which is max_peers",
                             connections->count);
    if (!connection->is_caller && job->overflowing_queues > 0)
        return ppi_fail_with(error, PP_ERR_LIMIT,
                             "the queue is overfull with parcels that wait for pp_take");
    if (connections->created == INT_MAX - job->size)
        return ppi_fail_with(error, PP_ERR_LIMIT, "the numbers for connected peers are used up");
    connection->number = job->size + connections->created;
    connection->entry.key = (uint64_t)connection->number;
    if (!ppi_table_add(&connections->by_number, &connection->entry))
        return ppi_out_of_memory_with(error, "a connection");
    connections->created++;
    connections->count++;
    return PP_OK;
}

static struct ppi_connection *allocate(struct ppi_job *job)
{
    struct ppi_connection *connection =
        calloc(1, sizeof *connection + (size_t)job->lane_count * sizeof *connection->lanes);
    if (!connection)
        return NULL;
    connection->job = job;
    connection->deadline = PPI_NEVER;

    ppi_list_init(&connection->disconnects);
    for (int i = 0; i < job->lane_count; i++) {
        struct ppi_connection_lane *part = &connection->lanes[i];
        part->connection = connection;
        part->item = (struct ppi_work_item){.run = job->connections.review, .only_sends = true};
        ppi_list_init(&part->peers);
        ppi_timer_init(&part->timer, NULL);
    }
    return connection;
}

pp_status ppi_connection_create(struct ppi_job *job, bool is_caller, struct ppi_connection **made,
                                struct ppi_error *error)
{
    struct ppi_connection *connection = allocate(job);
    if (!connection)
        return ppi_out_of_memory_with(error, "a connection");
    connection->is_caller = is_caller;
    connection->references = 1;
    lock(job);
    const pp_status status = add(connection, error);
    unlock(job);
    if (status == PP_OK)
        *made = connection;
    else
        free(connection);
    return status;
}

static uint64_t owner_key(uint64_t job, uint32_t rank)
{
    return job + rank;
}

void ppi_connection_open(struct ppi_connection *connection, pp_port *lane,
                         pp_connect_handler announce, void *user)
{
    struct ppi_job *job = connection->job;
    lock(job);
    assert(connection->state == PPI_NEGOTIATING);
    connection->announcing_lane = lane;
    connection->announce = announce;
    connection->user = user;
    connection->is_announced = !announce;
    connection->state = PPI_CONNECTED;
    connection->owner_entry.key = owner_key(connection->remote.job, connection->remote.rank);
    /* Without memory for the entry, only the peer's regions are out of reach. */
    connection->is_owner = ppi_table_add(&job->connections.by_owner, &connection->owner_entry);
    job->connections.opened++;
    if (announce)
        involve(&connection->lanes[lane->index]);
    notify_lanes(connection);
    unlock(job);
}

void ppi_connection_note_announced(struct ppi_connection *connection)
{
    lock(connection->job);
    connection->is_announced = true;
    notify_lanes(connection);
    unlock(connection->job);
}

static void begin_sending(struct ppi_connection_lane *part)
{
    part->stage = PPI_SENDING;
    part->connection->sending_lanes++;
    part->connection->linked_lanes++;
    involve(part);
}

bool ppi_connection_join(struct ppi_connection_lane *part)
{
    struct ppi_connection *connection = part->connection;
    lock(connection->job);
    const bool is_open = connection->state == PPI_CONNECTED;
    if (is_open && part->stage == PPI_NO_PEERS)
        begin_sending(part);
    unlock(connection->job);
    return is_open;
}

static bool add_for_rank(struct ppi_job *job, int rank)
{
    struct ppi_connection *connection = allocate(job);
    if (connection)
        connection->entry.key = (uint64_t)rank;
    if (!connection || !ppi_table_add(&job->connections.by_number, &connection->entry)) {
        free(connection);
        return false;
    }
    connection->number = rank;
    connection->announcing_lane = job->lanes[0];
    connection->is_announced = connection->is_dismissed = true;
    connection->state = PPI_LEAVING;
    job->connections.count++;
    for (int i = 0; i < job->lane_count; i++)
        begin_sending(&connection->lanes[i]);
    return true;
}

bool ppi_connection_to_rank(struct ppi_job *job, int rank)
{
    lock(job);
    const bool exists =
        ppi_table_find(&job->connections.by_number, (uint64_t)rank) || add_for_rank(job, rank);
    unlock(job);
    return exists;
}

/* ---- Finding ---- */

struct ppi_connection *ppi_connection_find(struct ppi_job *job, int number)
{
    lock(job);
    struct ppi_connection *connection =
        ppi_table_find(&job->connections.by_number, (uint64_t)number);
    if (connection && connection->announcing_lane)
        connection->references++;
    else
        connection = NULL;
    unlock(job);
    return connection;
}

/* Of several connections to one process the oldest counts, so that a newcomer which claims to be
 * that process gets none of its traffic. */
int ppi_connection_to_owner(struct ppi_job *job, uint64_t owners_job, uint32_t rank)
{
    const struct ppi_table *table = &job->connections.by_owner;
    int number = -1;
    lock(job);
    for (struct ppi_entry *entry = ppi_table_find(table, owner_key(owners_job, rank)); entry;
         entry = entry->next) {
        const struct ppi_connection *each = PPI_OWNER(entry, struct ppi_connection, owner_entry);
        if (each->remote.job == owners_job && each->remote.rank == rank &&
            (number < 0 || each->number < number))
            number = each->number;
    }
    unlock(job);
    return number;
}

const char *ppi_connection_reason(const struct ppi_connection *connection)
{
    /* There may have been no memory for the copy. */
    return connection->state == PPI_ENDED && connection->reason ? connection->reason
                                                                : "it is no longer connected";
}

pp_status ppi_connection_fail(struct ppi_job *job, int number)
{
    struct ppi_connection *connection = ppi_connection_find(job, number);
    ppi_set_error("peer %d is lost: %s", number,
                  connection ? ppi_connection_reason(connection) : "it is no longer connected");
    if (connection)
        ppi_connection_release(connection);
    return PP_ERR_PEER_LOST;
}

/* ---- Ending ---- */

static void stop_owning(struct ppi_connection *connection)
{
    if (connection->is_owner)
        ppi_table_remove(&connection->job->connections.by_owner, &connection->owner_entry);
    connection->is_owner = false;
}

static void end(struct ppi_connection *connection, const char *reason)
{
    struct ppi_connections *connections = &connection->job->connections;
    if (connection->state == PPI_ENDED)
        return;
    stop_owning(connection);
    if (connection->state == PPI_CONNECTED) {
        connections->lost++;
        connection->is_loss_due = true;
        involve(&connection->lanes[0]);
    }
    connection->reason = strdup(reason);
    connection->state = PPI_ENDED;
    connections->count--;
    notify_lanes(connection);
    if (connection->session)
        connections->note_end(connection);
}

void ppi_connection_end(struct ppi_connection *connection, const char *reason)
{
    lock(connection->job);
    end(connection, reason);
    unlock(connection->job);
}

static void end_if_delivered(struct ppi_connection *connection)
{
    if (connection->state == PPI_LEAVING && connection->sending_lanes == 0)
        end(connection, "this port has disconnected from it");
}

static void leave(struct ppi_connection *connection, uint64_t deadline)
{
    stop_owning(connection);
    if (connection->state < PPI_LEAVING)
        connection->state = PPI_LEAVING;
    connection->is_dismissed = true;
    connection->deadline = ppi_min(connection->deadline, deadline);
    notify_lanes(connection);
    end_if_delivered(connection);
}

bool ppi_connection_leave(struct ppi_job *job, int number, uint64_t deadline,
                          struct ppi_disconnect *request)
{
    lock(job);
    struct ppi_connection *connection =
        ppi_table_find(&job->connections.by_number, (uint64_t)number);
    const bool is_in_use = connection && connection->announcing_lane;
    if (is_in_use && request) {
        ppi_list_append(&connection->disconnects, &request->node);
        involve(&connection->lanes[request->lane->index]);
    }
    if (is_in_use)
        leave(connection, deadline);
    unlock(job);
    return is_in_use;
}

void ppi_connections_leave_all(struct ppi_job *job, uint64_t deadline)
{
    const struct ppi_table *table = &job->connections.by_number;
    lock(job);
    for (uint32_t bucket = 0; bucket < table->bucket_count; bucket++)
        for (struct ppi_entry *entry = table->buckets[bucket]; entry; entry = entry->next)
            leave((struct ppi_connection *)entry, deadline);
    unlock(job);
}

static void note_delivered(struct ppi_connection_lane *part)
{
    if (part->stage != PPI_SENDING)
        return;
    part->stage = PPI_DELIVERED;
    part->connection->sending_lanes--;
    end_if_delivered(part->connection);
}

void ppi_connection_note_delivered(struct ppi_connection_lane *part)
{
    lock(part->connection->job);
    note_delivered(part);
    unlock(part->connection->job);
}

void ppi_connection_note_links_closed(struct ppi_connection_lane *part)
{
    struct ppi_connection *connection = part->connection;
    lock(connection->job);
    note_delivered(part);
    if (part->stage == PPI_DELIVERED) {
        part->stage = PPI_LINKS_CLOSED;
        if (--connection->linked_lanes == 0)
            notify_lanes(connection);
    }
    unlock(connection->job);
}

static struct ppi_disconnect *find_disconnect(struct ppi_connection_lane *part, bool takes)
{
    struct ppi_disconnect *found = NULL;
    lock(part->connection->job);
    PPI_EACH (struct ppi_disconnect, request, &part->connection->disconnects)
        if (!found && request->lane == lane_of(part))
            found = request;
    if (found && takes)
        ppi_list_remove(&found->node);
    unlock(part->connection->job);
    return found;
}

struct ppi_disconnect *ppi_connection_take_disconnect(struct ppi_connection_lane *part)
{
    return find_disconnect(part, true);
}

bool ppi_connection_has_disconnect(struct ppi_connection_lane *part)
{
    return find_disconnect(part, false) != NULL;
}
