/* Builds a peer's NIC pairs and routes from the address tables. Both ranks compute the pairs from
 * the same two contacts, so they number the routes alike without any message. */
#include "core/link/routes/address_table.h"

#include <stdlib.h>

#include "core/link/connection.h"
#include "core/link/peer_loss.h"
#include "core/link/routes/rationale.h"
#include "core/link/routes/route.h"

/* One lane of another process, as seen from a lane of this one. */
struct destination {
    const pp_port *lane;
    const struct ppi_address_table *tables; /* In order of preference. */
    int table_count;
    int rank, their_lane;
    size_t entry; /* The index of its entry in each table. */
    bool is_led;  /* This end leads. */
};

/* The NIC pairs by which one provider reaches a rank. This rank's NIC comes first in each match. */
struct pair_set {
    const struct ppi_address_table *table;
    const struct ppi_contact *ours, *theirs; /* NULL if the provider has no devices. */
    struct ppi_match matches[PPI_MAX_PAIRS];
    int count;
    _Alignas(PPI_ALIGNMENT) uint8_t
        their_contact[sizeof(struct ppi_contact) + PPI_MAX_NICS * sizeof(struct ppi_nic)];
};

size_t ppi_address_table_address_offset(const struct ppi_address_table *table, int lane, int rail)
{
    return sizeof(struct ppi_contact) + table->nic_room * sizeof(struct ppi_nic) +
           ((size_t)lane * table->rail_room + (size_t)rail) * table->address_size;
}

size_t ppi_address_table_entry_size(const struct ppi_address_table *table, int lanes)
{
    return ppi_address_table_address_offset(table, lanes, 0);
}

int ppi_address_table_nic_count(const struct ppi_address_table *table, int rank)
{
    struct ppi_contact contact;
    ppi_unpack(&table->entries, (size_t)rank, 0, sizeof contact, &contact);
    return contact.nic_count;
}

bool ppi_must_connect_first(const struct ppi_job *job, int rank)
{
    for (int i = 0; i < job->address_table_count; i++) {
        const struct ppi_address_table *table = &job->address_tables[i];
        struct ppi_contact theirs;
        if (table->nic_room == 0 || !table->contact->is_behind_nat)
            continue;
        ppi_unpack(&table->entries, (size_t)rank, 0, sizeof theirs, &theirs);
        return !theirs.is_behind_nat;
    }
    return false;
}

static bool nic_is_valid(const struct ppi_nic *nic)
{
    bool is_valid = nic->subnet_count <= PPI_NIC_SUBNETS && memchr(nic->name, 0, sizeof nic->name);
    for (int i = 0; i < PPI_NIC_SUBNETS; i++)
        is_valid &= nic->subnets[i].prefix <= 8 * sizeof nic->subnets[i].address;
    return is_valid;
}

bool ppi_contact_is_valid(const struct ppi_contact *contact, const struct ppi_address_table *table)
{
    if (contact->nic_count > ppi_min(table->rail_room, PPI_MAX_NICS) ||
        contact->affinity > PPI_PAIR_IN_GROUPS || contact->most_nics == 0)
        return false;
    for (size_t i = 0; i < table->nic_room; i++)
        if (!nic_is_valid(&contact->nics[i]))
            return false;
    return true;
}

bool ppi_leads(const struct ppi_job *job, int rank, const struct ppi_connection *connection)
{
    return connection ? connection->is_caller : job->rank < rank;
}

static struct destination destination_of(const pp_port *lane, int rank,
                                         const struct ppi_connection *connection)
{
    const struct ppi_job *job = lane->job;
    const bool is_led = ppi_leads(job, rank, connection);
    if (!connection)
        return (struct destination){lane,  job->address_tables, job->address_table_count,
                                    rank,  lane->index,         (size_t)rank,
                                    is_led};
    const struct ppi_remote_port *remote = &connection->remote;
    return (struct destination){
        lane, remote->tables, remote->table_count, rank, lane->index % remote->lane_count,
        0,    is_led};
}

static struct ppi_rail *rail_of(const pp_port *lane, const struct pair_set *pairs, int pair)
{
    return lane->rails[pairs->table->first_rail + pairs->matches[pair].nics[0]];
}

/* Copies the rank's address on one pair to `buffer`, and returns `buffer`. Returns NULL if the
 * provider has no addresses. */
static const void *read_address(const struct destination *to, const struct pair_set *pairs,
                                int pair, void *buffer)
{
    const struct ppi_address_table *table = pairs->table;
    if (!table->contact)
        return NULL;
    ppi_unpack(
        &table->entries, to->entry,
        ppi_address_table_address_offset(table, to->their_lane, pairs->matches[pair].nics[1]),
        table->address_size, buffer);
    return buffer;
}

static void match_nics(const struct destination *to, struct pair_set *pairs)
{
    ppi_unpack(&pairs->table->entries, to->entry, 0,
               ppi_address_table_address_offset(pairs->table, 0, 0), pairs->their_contact);
    pairs->ours = pairs->table->contact;
    pairs->theirs = (const struct ppi_contact *)pairs->their_contact;
    if (to->is_led) {
        pairs->count = ppi_pair_nics(pairs->ours, pairs->theirs, pairs->matches);
        return;
    }
    pairs->count = ppi_pair_nics(pairs->theirs, pairs->ours, pairs->matches);
    for (struct ppi_match *match = pairs->matches; match < pairs->matches + pairs->count; match++) {
        uint8_t ours = match->nics[1];
        match->nics[1] = match->nics[0];
        match->nics[0] = ours;
    }
}

/* Fills `pairs` from one provider's table. Returns whether any of the pairs reaches the rank. */
static bool find_pairs(const struct destination *to, const struct ppi_address_table *table,
                       struct pair_set *pairs)
{
    *pairs = (struct pair_set){table, .matches = {{.links = 1}}, .count = table->rail_count};
    if (table->nic_room > 0)
        match_nics(to, pairs);
    for (int pair = 0; pair < pairs->count; pair++) {
        const struct ppi_rail *rail = rail_of(to->lane, pairs, pair);
        _Alignas(PPI_ALIGNMENT) uint8_t address[PPI_MAX_ADDRESS_SIZE];
        if (rail->ops->reaches(rail, to->rank, read_address(to, pairs, pair, address)))
            return true;
    }
    return false;
}

static bool find_best_pairs(const struct destination *to, struct pair_set *pairs)
{
    for (int i = 0; i < to->table_count; i++)
        if (find_pairs(to, &to->tables[i], pairs))
            return true;
    return false;
}

bool ppi_address_table_reaches(const pp_port *lane, const struct ppi_address_table *table, int rank)
{
    const struct destination to = destination_of(lane, rank, NULL);
    struct pair_set pairs;
    return find_pairs(&to, table, &pairs);
}

bool ppi_address_table_reaches_peer(const struct ppi_connection *connection,
                                    const struct ppi_address_table *table)
{
    const struct destination to =
        destination_of(connection->job->lanes[0], connection->number, connection);
    struct pair_set pairs;
    return find_pairs(&to, table, &pairs);
}

const struct ppi_rail *ppi_first_rail_to(const pp_port *lane, int rank)
{
    const bool is_rank = rank < lane->job->size;
    struct ppi_connection *connection = is_rank ? NULL : ppi_connection_find(lane->job, rank);
    if (!is_rank && !connection)
        return NULL;
    const struct destination to = destination_of(lane, rank, connection);
    struct pair_set pairs;
    const struct ppi_rail *rail = find_best_pairs(&to, &pairs) ? rail_of(lane, &pairs, 0) : NULL;
    if (connection)
        ppi_connection_release(connection);
    return rail;
}

/* Finds the pairs of the provider that stands in when the links of `best` fail. Sets `pairs->count`
 * to 0 if there is no such provider. */
static void find_fallback(const struct destination *to, const struct pair_set *best,
                          struct pair_set *pairs)
{
    const struct ppi_address_table *last = &to->tables[to->table_count - 1];
    if (best->ours && best->table != last && find_pairs(to, last, pairs) && pairs->ours &&
        pairs->ours->is_fallback && pairs->theirs->is_fallback)
        pairs->count = (int)ppi_min((size_t)pairs->count, (size_t)(PPI_MAX_PAIRS - best->count));
    else
        pairs->count = 0;
}

static size_t count_routes(const struct pair_set *pairs)
{
    size_t count = 0;
    for (int i = 0; i < pairs->count; i++)
        count += pairs->matches[i].links;
    return count;
}

/* Each pair has its own copy of the peer's NIC and address. The copies follow the array of pairs,
 * in the same allocation. */
static size_t size_of_copies(const struct pair_set *pairs, int count)
{
    return count ? (size_t)count * (sizeof(struct ppi_nic) + pairs->table->address_size) : 0;
}

static void add_pair(struct ppi_peer *peer, const struct destination *to,
                     const struct pair_set *pairs, bool is_fallback, uint8_t *copy)
{
    struct ppi_pair *pair = &peer->routes.pairs[ppi_all_pair_count(peer)];
    const int index = is_fallback ? peer->routes.fallback_count++ : peer->routes.pair_count++;
    const struct ppi_match *match = &pairs->matches[index];
    *pair = (struct ppi_pair){
        .routes = &peer->routes.all[peer->routes.count],
        .route_count = match->links,
        .address = read_address(to, pairs, index, copy + sizeof(struct ppi_nic)),
        .ours = pairs->ours ? &pairs->ours->nics[match->nics[0]] : NULL,
        .theirs = pairs->theirs
                      ? memcpy(copy, &pairs->theirs->nics[match->nics[1]], sizeof(struct ppi_nic))
                      : NULL,
        .is_spare = match->is_spare,
        .is_fallback = is_fallback,
    };
    peer->routes.is_behind_nat = pairs->theirs && pairs->theirs->is_behind_nat;
    pair->is_inbound_only =
        peer->routes.is_behind_nat && !pairs->ours->is_behind_nat && !match->shares_subnet;
    for (int i = 0; i < pair->route_count; i++)
        pair->routes[i] = (struct ppi_route){.peer = peer,
                                             .pair = pair,
                                             .rail = rail_of(peer->lane, pairs, index),
                                             .id = (uint16_t)peer->routes.count++,
                                             .failures = pair->is_inbound_only,
                                             .retry_at = pair->is_inbound_only ? PPI_NEVER : 0,
                                             .first_tried = PPI_NEVER};
}

void ppi_routes_init(struct ppi_peer *peer)
{
    const pp_port *lane = peer->lane;
    struct destination to = destination_of(lane, peer->rank, peer->connection);
    to.their_lane = peer->their_lane;
    struct pair_set pairs;
    if (!find_best_pairs(&to, &pairs)) {
        ppi_peer_lose(peer, PP_ERR_PEER_LOST,
                      "it has ended, or no provider of this rank reaches it; check "
                      "the setting `provider` on both");
        return;
    }
    struct pair_set fallback;
    find_fallback(&to, &pairs, &fallback);
    const size_t pairs_size =
        ((size_t)pairs.count + (size_t)fallback.count) * sizeof *peer->routes.pairs;
    const size_t first_copies = size_of_copies(&pairs, pairs.count);
    // NOLINTBEGIN(clang-analyzer-optin.portability.UnixAPI): there is at least one pair.
    peer->routes.pairs =
        calloc(1, pairs_size + first_copies + size_of_copies(&fallback, fallback.count));
    peer->routes.all =
        calloc(count_routes(&pairs) + count_routes(&fallback), sizeof *peer->routes.all);
    // NOLINTEND(clang-analyzer-optin.portability.UnixAPI)
    if (!peer->routes.pairs || !peer->routes.all) {
        ppi_peer_lose_for_memory(peer);
        return;
    }
    uint8_t *copies = (uint8_t *)peer->routes.pairs + pairs_size;
    for (int i = 0; i < pairs.count; i++)
        add_pair(peer, &to, &pairs, false, copies + size_of_copies(&pairs, i));
    for (int i = 0; i < fallback.count; i++)
        add_pair(peer, &to, &fallback, true, copies + first_copies + size_of_copies(&fallback, i));
    if (pairs.ours) {
        peer->spread.affinity = (enum ppi_affinity)pairs.ours->affinity;
        peer->spread.most_pairs = (int)ppi_min(pairs.ours->most_nics, pairs.theirs->most_nics);
    }

    const struct ppi_rail *rail = rail_of(lane, &pairs, 0);
    uint64_t threshold = lane->job->settings.rendezvous_threshold;
    peer->rendezvous_threshold =
        threshold == PPI_UNSET ? rail->rendezvous_threshold : ppi_max(threshold, 1);
    peer->piece_size =
        ppi_min(rail->piece_size, lane->job->settings.max_frame_size - PPI_BEFORE_PACKED);
    ppi_log_rationale(peer, pairs.table);
}
