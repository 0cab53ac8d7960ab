/* Finds the pairs that lead to a rank. Both ends read the same two cards, so they number the routes
 * alike without a word. */
#include "core/link/routes/address_table.h"

#include <stdlib.h>

#include "core/link/peer_loss.h"
#include "core/link/routes/rationale.h"
#include "core/link/routes/route.h"

/* The pairs of one provider, with this rank's NIC first in each. */
struct way {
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

static bool nic_is_sound(const struct ppi_nic *nic)
{
    bool is_sound = nic->subnet_count <= PPI_NIC_SUBNETS && memchr(nic->name, 0, sizeof nic->name);
    for (int i = 0; i < PPI_NIC_SUBNETS; i++)
        is_sound &= nic->subnets[i].prefix <= 8 * sizeof nic->subnets[i].address;
    return is_sound;
}

bool ppi_contact_is_valid(const struct ppi_contact *contact, const struct ppi_address_table *table)
{
    if (contact->nic_count > ppi_min(table->rail_room, PPI_MAX_NICS) ||
        contact->affinity > PPI_PAIR_IN_GROUPS || contact->most_nics == 0)
        return false;
    for (size_t i = 0; i < table->nic_room; i++)
        if (!nic_is_sound(&contact->nics[i]))
            return false;
    return true;
}

static struct ppi_rail *rail_of(const pp_port *lane, const struct way *way, int pair)
{
    return lane->rails[way->table->first_rail + way->matches[pair].nics[0]];
}

/* Returns `room`, or NULL if the provider has no addresses. */
static const void *read_address(const pp_port *lane, const struct way *way, int rank, int pair,
                                void *room)
{
    const struct ppi_address_table *table = way->table;
    if (!table->contact)
        return NULL;
    ppi_unpack(&table->entries, (size_t)rank,
               ppi_address_table_address_offset(table, lane->index, way->matches[pair].nics[1]),
               table->address_size, room);
    return room;
}

static void pair_up(const struct ppi_job *job, int rank, struct way *way)
{
    ppi_unpack(&way->table->entries, (size_t)rank, 0,
               ppi_address_table_address_offset(way->table, 0, 0), way->their_contact);
    way->ours = way->table->contact;
    way->theirs = (const struct ppi_contact *)way->their_contact;
    if (job->rank < rank) {
        way->count = ppi_pair_nics(way->ours, way->theirs, way->matches);
        return;
    }
    way->count = ppi_pair_nics(way->theirs, way->ours, way->matches);
    for (struct ppi_match *match = way->matches; match < way->matches + way->count; match++) {
        uint8_t ours = match->nics[1];
        match->nics[1] = match->nics[0];
        match->nics[0] = ours;
    }
}

static bool find_way(const pp_port *lane, const struct ppi_address_table *table, int rank,
                     struct way *way)
{
    *way = (struct way){table, .matches = {{.links = 1}}, .count = table->rail_count};
    if (table->nic_room > 0)
        pair_up(lane->job, rank, way);
    for (int pair = 0; pair < way->count; pair++) {
        const struct ppi_rail *rail = rail_of(lane, way, pair);
        _Alignas(PPI_ALIGNMENT) uint8_t address[PPI_MAX_ADDRESS_SIZE];
        if (rail->ops->reaches(rail, rank, read_address(lane, way, rank, pair, address)))
            return true;
    }
    return false;
}

static bool find_best_way(const pp_port *lane, int rank, struct way *way)
{
    for (int i = 0; i < lane->job->address_table_count; i++)
        if (find_way(lane, &lane->job->address_tables[i], rank, way))
            return true;
    return false;
}

bool ppi_address_table_reaches(const pp_port *lane, const struct ppi_address_table *table, int rank)
{
    struct way way;
    return find_way(lane, table, rank, &way);
}

const struct ppi_rail *ppi_first_rail_to(const pp_port *lane, int rank)
{
    struct way way;
    return find_best_way(lane, rank, &way) ? rail_of(lane, &way, 0) : NULL;
}

/* Leaves it with no pairs if there is none. */
static void find_fallback(const pp_port *lane, int rank, const struct way *best, struct way *way)
{
    const struct ppi_address_table *last =
        &lane->job->address_tables[lane->job->address_table_count - 1];
    if (best->ours && best->table != last && find_way(lane, last, rank, way) && way->ours &&
        way->ours->is_fallback && way->theirs->is_fallback)
        way->count = (int)ppi_min((size_t)way->count, (size_t)(PPI_MAX_PAIRS - best->count));
    else
        way->count = 0;
}

static size_t count_routes(const struct way *way)
{
    size_t count = 0;
    for (int i = 0; i < way->count; i++)
        count += way->matches[i].links;
    return count;
}

/* Each pair has its own copy of the peer's NIC and address, after all the pairs. */
static size_t size_of_copies(const struct way *way, int pairs)
{
    return pairs ? (size_t)pairs * (sizeof(struct ppi_nic) + way->table->address_size) : 0;
}

static void add_pair(struct ppi_peer *peer, const struct way *way, bool is_fallback, uint8_t *copy)
{
    struct ppi_pair *pair =
        &peer->routes.pairs[peer->routes.pair_count + peer->routes.fallback_count];
    const int index = is_fallback ? peer->routes.fallback_count++ : peer->routes.pair_count++;
    const struct ppi_match *match = &way->matches[index];
    *pair = (struct ppi_pair){
        .routes = &peer->routes.all[peer->routes.count],
        .route_count = match->links,
        .address = read_address(peer->lane, way, peer->rank, index, copy + sizeof(struct ppi_nic)),
        .ours = way->ours ? &way->ours->nics[match->nics[0]] : NULL,
        .theirs = way->theirs
                      ? memcpy(copy, &way->theirs->nics[match->nics[1]], sizeof(struct ppi_nic))
                      : NULL,
        .is_spare = match->is_spare,
        .is_fallback = is_fallback,
    };
    for (int i = 0; i < pair->route_count; i++)
        pair->routes[i] = (struct ppi_route){.peer = peer,
                                             .pair = pair,
                                             .rail = rail_of(peer->lane, way, index),
                                             .id = (uint16_t)peer->routes.count++,
                                             .first_tried = PPI_NEVER};
}

void ppi_routes_init(struct ppi_peer *peer)
{
    const pp_port *lane = peer->lane;
    struct way way;
    if (!find_best_way(lane, peer->rank, &way)) {
        ppi_peer_lose(peer, PP_ERR_PEER_LOST,
                      "it has ended, or no provider of this rank reaches it; check "
                      "the setting `provider` on both");
        return;
    }
    struct way fallback;
    find_fallback(lane, peer->rank, &way, &fallback);
    const size_t pairs_size =
        ((size_t)way.count + (size_t)fallback.count) * sizeof *peer->routes.pairs;
    const size_t first_copies = size_of_copies(&way, way.count);
    // NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): a way has at least one pair.
    peer->routes.pairs =
        calloc(1, pairs_size + first_copies + size_of_copies(&fallback, fallback.count));
    peer->routes.all =
        calloc(count_routes(&way) + count_routes(&fallback), sizeof *peer->routes.all);
    if (!peer->routes.pairs || !peer->routes.all) {
        ppi_peer_lose_for_memory(peer);
        return;
    }
    uint8_t *copies = (uint8_t *)peer->routes.pairs + pairs_size;
    for (int i = 0; i < way.count; i++)
        add_pair(peer, &way, false, copies + size_of_copies(&way, i));
    for (int i = 0; i < fallback.count; i++)
        add_pair(peer, &fallback, true, copies + first_copies + size_of_copies(&fallback, i));
    if (way.ours) {
        peer->spread.affinity = (enum ppi_affinity)way.ours->affinity;
        peer->spread.most_pairs = (int)ppi_min(way.ours->most_nics, way.theirs->most_nics);
    }

    const struct ppi_rail *rail = rail_of(lane, &way, 0);
    uint64_t threshold = lane->job->settings.rendezvous_threshold;
    peer->rendezvous_threshold =
        threshold == PPI_UNSET ? rail->rendezvous_threshold : ppi_max(threshold, 1);
    ppi_log_rationale(peer, way.table);
}
