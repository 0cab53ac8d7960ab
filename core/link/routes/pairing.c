/* Matches NICs greedily. Each NIC gets one partner, and a second only if the other NIC would
 * otherwise have none. That uses every NIC with about as many links as there are NICs, where a full
 * mesh would take the square of that number. */
#include "core/link/routes/pairing.h"

#include <string.h>

#include "base/bytes.h"
#include "base/network.h"

/* One rank's NICs during the matching. The arrays are indexed as the contact's NICs. */
struct side {
    const struct ppi_contact *contact;
    bool is_excluded[PPI_MAX_NICS];
    bool has_subnet_partner[PPI_MAX_NICS];
    unsigned partners[PPI_MAX_NICS];
};

struct pairing {
    struct side sides[2];
    struct ppi_match *matches;
    int count;
    bool needs_same_subnet; /* This round pairs only NICs that share a subnet. */
};

static bool has_address(const struct ppi_contact *contact, const uint8_t address[16])
{
    for (int i = 0; i < contact->nic_count; i++)
        for (int k = 0; k < contact->nics[i].subnet_count; k++)
            if (memcmp(contact->nics[i].subnets[k].address, address, 16) == 0)
                return true;
    return false;
}

/* Excludes each NIC whose addresses the other rank has too, as with docker0. Such an address leads
 * only back to the caller's host. Returns whether any NIC is left. */
static bool exclude_shared_addresses(struct side *side, const struct ppi_contact *other)
{
    bool leaves_any = false;
    for (int i = 0; i < side->contact->nic_count; i++) {
        const struct ppi_nic *nic = &side->contact->nics[i];
        side->is_excluded[i] = nic->subnet_count > 0;
        for (int k = 0; k < nic->subnet_count; k++)
            side->is_excluded[i] &= has_address(other, nic->subnets[k].address);
        leaves_any |= !side->is_excluded[i];
    }
    return leaves_any;
}

static bool is_same_subnet(const struct ppi_subnet *a, const struct ppi_subnet *b)
{
    unsigned bits = (unsigned)ppi_max(a->prefix, b->prefix), whole = bits / 8;
    return memcmp(a->address, b->address, whole) == 0 &&
           (bits % 8 == 0 || (a->address[whole] ^ b->address[whole]) >> (8 - bits % 8) == 0);
}

static bool share_a_subnet(const struct ppi_nic *a, const struct ppi_nic *b)
{
    for (int i = 0; i < a->subnet_count; i++)
        for (int k = 0; k < b->subnet_count; k++)
            if (is_same_subnet(&a->subnets[i], &b->subnets[k]))
                return true;
    return false;
}

static const struct ppi_nic *nic_of(const struct pairing *pairing, int side, const int nics[2])
{
    return &pairing->sides[side].contact->nics[nics[side]];
}

static bool have_same_name(const struct pairing *pairing, const int nics[2])
{
    return strcmp(nic_of(pairing, 0, nics)->name, nic_of(pairing, 1, nics)->name) == 0;
}

/* An InfiniBand port listens either on its IP address or, if it has none, on its GID. */
static bool can_connect(const struct ppi_nic *a, const struct ppi_nic *b)
{
    return a->network == b->network && (a->network != PPI_NETWORK_INFINIBAND ||
                                        (a->subnet_count == 0) == (b->subnet_count == 0));
}

/* Elsewhere, NICs with one name are the likeliest to be connected. On EFA and Slingshot every NIC
 * reaches every other, so each rank's own order counts, in which its nearest NIC is first. */
static bool are_namesakes(const struct pairing *pairing, const int nics[2])
{
    const unsigned network = nic_of(pairing, 0, nics)->network;
    return network != PPI_NETWORK_EFA && network != PPI_NETWORK_SLINGSHOT &&
           have_same_name(pairing, nics);
}

/* The `peer_affinity` of both ranks must allow the pair. */
static bool may_pair(const struct pairing *pairing, const int nics[2])
{
    if (!can_connect(nic_of(pairing, 0, nics), nic_of(pairing, 1, nics)))
        return false;
    for (int side = 0; side < 2; side++) {
        const struct ppi_nic *ours = nic_of(pairing, side, nics);
        const struct ppi_nic *theirs = nic_of(pairing, !side, nics);
        const unsigned rule = pairing->sides[side].contact->affinity;
        if (pairing->sides[side].is_excluded[nics[side]] ||
            (rule == PPI_PAIR_BY_NAME && !have_same_name(pairing, nics)) ||
            (rule == PPI_PAIR_IN_GROUPS &&
             (ours->group == 0 || (theirs->group != 0 && theirs->group != ours->group))))
            return false;
    }
    return !pairing->needs_same_subnet ||
           share_a_subnet(nic_of(pairing, 0, nics), nic_of(pairing, 1, nics));
}

static void add(struct pairing *pairing, const int nics[2])
{
    struct ppi_match *match = &pairing->matches[pairing->count++];
    *match = (struct ppi_match){.shares_subnet = pairing->needs_same_subnet};
    uint64_t links = 1, spread = 1;
    for (int i = 0; i < 2; i++) {
        struct side *side = &pairing->sides[i];
        match->nics[i] = (uint8_t)nics[i];
        match->is_spare |= !pairing->needs_same_subnet && side->has_subnet_partner[nics[i]];
        side->has_subnet_partner[nics[i]] |= pairing->needs_same_subnet;
        side->partners[nics[i]]++;
        links = ppi_max(links, side->contact->links);
        spread = ppi_max(spread, nic_of(pairing, i, nics)->spread);
    }
    /* A bond spreads links over its ports, so the count is rounded up to a multiple of the
     * ports. */
    match->links = (uint8_t)ppi_min((links + spread - 1) / spread * spread, PPI_MAX_LINKS);
}

static void match_unpaired(struct pairing *pairing, bool needs_same_name)
{
    const struct side *sides = pairing->sides;
    int nics[2];
    for (nics[0] = 0; nics[0] < sides[0].contact->nic_count; nics[0]++)
        for (nics[1] = 0; nics[1] < sides[1].contact->nic_count; nics[1]++)
            if (sides[0].partners[nics[0]] == 0 && sides[1].partners[nics[1]] == 0 &&
                (!needs_same_name || are_namesakes(pairing, nics)) && may_pair(pairing, nics))
                add(pairing, nics);
}

/* A NIC with a partner on its own subnet counts as busier than any NIC without such a partner. */
static unsigned load_of(const struct side *side, int nic)
{
    return side->partners[nic] + (side->has_subnet_partner[nic] ? PPI_MAX_PAIRS : 0);
}

/* Gives each of one side's unmatched NICs the least loaded partner that is allowed. */
static void match_leftovers(struct pairing *pairing, int side)
{
    const struct side *ours = &pairing->sides[side], *theirs = &pairing->sides[!side];
    int nics[2];
    for (nics[side] = 0; nics[side] < ours->contact->nic_count; nics[side]++) {
        if (ours->partners[nics[side]] > 0)
            continue;
        int best = -1;
        for (nics[!side] = 0; nics[!side] < theirs->contact->nic_count; nics[!side]++)
            if (may_pair(pairing, nics) &&
                (best < 0 || load_of(theirs, nics[!side]) < load_of(theirs, best)))
                best = nics[!side];
        nics[!side] = best;
        if (best >= 0)
            add(pairing, nics);
    }
}

int ppi_pair_nics(const struct ppi_contact *lower, const struct ppi_contact *higher,
                  struct ppi_match matches[PPI_MAX_PAIRS])
{
    struct pairing pairing = {{{.contact = lower}, {.contact = higher}}, .matches = matches};
    /* If either rank has no address of its own, the two ranks are on one host. */
    if (!exclude_shared_addresses(&pairing.sides[0], higher) ||
        !exclude_shared_addresses(&pairing.sides[1], lower))
        for (int side = 0; side < 2; side++)
            memset(pairing.sides[side].is_excluded, 0, sizeof pairing.sides[side].is_excluded);

    /* The first round pairs NICs that share a subnet, and the second those that need a router. */
    for (int round = 0; round < 2; round++) {
        pairing.needs_same_subnet = round == 0;
        match_unpaired(&pairing, true);
        match_unpaired(&pairing, false);
        match_leftovers(&pairing, 0);
        match_leftovers(&pairing, 1);
    }
    return pairing.count;
}

/* Returns a NIC's sort key, of which the lowest is chosen next. The order is: a NIC that the buffer
 * does not use yet, then the group that the buffer uses least, then by name from `first` on. */
static uint64_t sort_key(const struct ppi_nic *const *nics, int count, uint64_t chosen,
                         const struct ppi_nic *first, const struct ppi_nic *nic)
{
    uint64_t uses = 0, group_uses = 0, names_before = 0;
    for (int i = 0; i < count; i++) {
        bool is_chosen = nics[i] && chosen >> i & 1;
        uses += is_chosen && nics[i] == nic;
        group_uses += is_chosen && nics[i]->group == nic->group;
        names_before += nics[i] && strverscmp(nics[i]->name, nic->name) < 0;
    }
    uint64_t has_wrapped = first && strverscmp(nic->name, first->name) < 0;
    return uses << 32 | group_uses << 24 | (uint64_t)nic->group << 16 | has_wrapped << 8 |
           names_before;
}

uint64_t ppi_pairs_for_buffer(const struct ppi_nic *const *nics, int count,
                              enum ppi_affinity affinity, int most, uint32_t draw)
{
    int usable[PPI_MAX_PAIRS], usable_count = 0;
    uint64_t all = 0, chosen = 0;
    for (int i = 0; i < count; i++)
        if (nics[i]) {
            usable[usable_count++] = i;
            all |= UINT64_C(1) << i;
        }
    if (usable_count == 0 || usable_count <= most)
        return all;

    const struct ppi_nic *first = NULL;
    if (affinity == PPI_PAIR_ANY) {
        int drawn = usable[draw % (unsigned)usable_count];
        first = nics[drawn];
        chosen = UINT64_C(1) << drawn;
    }
    while (__builtin_popcountll(chosen) < most) {
        uint64_t least = UINT64_MAX, next = 0;
        for (int i = 0; i < usable_count; i++) {
            const uint64_t bit = UINT64_C(1) << usable[i];
            uint64_t key =
                chosen & bit ? UINT64_MAX : sort_key(nics, count, chosen, first, nics[usable[i]]);
            if (key < least) {
                least = key;
                next = bit;
            }
        }
        chosen |= next;
    }
    return chosen;
}
