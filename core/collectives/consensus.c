/* Single-decree Paxos, in which each member shows its whole state to all the others.
 *
 * The active member with the lowest index coordinates. It opens a ballot, and the others promise
 * it. It then proposes the latest proposal that any of them has accepted, or else the active
 * members and the least of their steps. A member decides when it sees a quorum accept that
 * proposal, or sees that another member has decided. Each phase waits for every active member and
 * not just for a quorum, so a decision outlives the members that made it first.
 *
 * A quorum is more than half of the members, or half with the first member. Any smaller set is a
 * quorum too if each of its members knows that all the others have ended. A member that knows so
 * takes nothing more from those, so a decision that was on its way from one of them cannot compete.
 */
#include "core/collectives/consensus.h"

#include <stdlib.h>

#include "base/bytes.h"
#include "base/units.h"

enum { LONGEST_BACKOFF_SHIFT = 10 };

struct member {
    struct ppi_shrink_state *state; /* Its `version` is 0 until the member has called. */
    enum ppi_fate fate;
    bool is_suspected;
};

struct ppi_consensus {
    int size, index;
    size_t word_count; /* Of each bitmap. */
    uint64_t deadline, patience;
    bool has_news;
    uint64_t quiet_since; /* When the last news came, or the wait for callers ended. */
    uint64_t next_ballot_at;
    unsigned ballots;
    struct member members[];
};

/* ---- States ---- */

size_t ppi_consensus_state_size(const struct ppi_consensus *consensus)
{
    return sizeof(struct ppi_shrink_state) + 2 * consensus->word_count * sizeof(uint64_t);
}

static struct ppi_shrink_state *own_state(const struct ppi_consensus *consensus)
{
    return consensus->members[consensus->index].state;
}

const struct ppi_shrink_state *ppi_consensus_state(const struct ppi_consensus *consensus)
{
    return own_state(consensus);
}

static bool has_bit(const uint64_t *words, int index)
{
    return words[index / 64] >> index % 64 & 1;
}

static void set_bit(uint64_t *words, int index)
{
    words[index / 64] |= UINT64_C(1) << index % 64;
}

bool ppi_consensus_includes(const struct ppi_consensus *consensus, int member)
{
    return has_bit(own_state(consensus)->words, member);
}

struct ppi_consensus *ppi_consensus_create(int size, int index, uint64_t step, uint64_t deadline,
                                           uint64_t patience)
{
    const struct ppi_consensus start = {size, index, ((size_t)size + 63) / 64, deadline,
                                        .patience = patience};
    const size_t state_size = ppi_consensus_state_size(&start);
    struct ppi_consensus *consensus =
        calloc(1, sizeof start + (size_t)size * (sizeof(struct member) + state_size));
    if (!consensus)
        return NULL;
    *consensus = start;
    uint8_t *states = (uint8_t *)&consensus->members[size];
    for (int i = 0; i < size; i++)
        consensus->members[i].state = (void *)(states + (size_t)i * state_size);
    *own_state(consensus) = (struct ppi_shrink_state){.version = 1, .own_step = step};
    return consensus;
}

bool ppi_consensus_take(struct ppi_consensus *consensus, int member, pp_chunk state)
{
    struct member *sender = &consensus->members[member];
    struct ppi_shrink_state head;
    if (state.size != ppi_consensus_state_size(consensus) || member == consensus->index)
        return false;
    memcpy(&head, state.data, sizeof head);
    if (head.version > sender->state->version && sender->fate == PPI_PRESENT) {
        memcpy(sender->state, state.data, state.size);
        sender->is_suspected = false;
        consensus->has_news = true;
    }
    return true;
}

void ppi_consensus_note_departure(struct ppi_consensus *consensus, int member, enum ppi_fate fate)
{
    struct ppi_shrink_state *own = own_state(consensus);
    uint64_t *ended = own->words + consensus->word_count;
    if (has_bit(ended, member))
        return;
    consensus->has_news |= consensus->members[member].fate != fate;
    consensus->members[member].fate = fate;
    if (fate == PPI_HAS_ENDED) {
        set_bit(ended, member);
        own->version++;
    }
}

void ppi_consensus_quit(struct ppi_consensus *consensus)
{
    own_state(consensus)->has_quit = true;
    own_state(consensus)->version++;
}

/* ---- Sets of members ---- */

/* The active members, and those of them that have reached a phase of this member's ballot. */
enum set { ACTIVE, PROMISED, ACCEPTED };

static bool is_in(const struct ppi_consensus *consensus, enum set set, int index)
{
    const struct member *member = &consensus->members[index];
    const struct ppi_shrink_state *state = member->state;
    const uint64_t ballot = own_state(consensus)->promised;
    return state->version > 0 && !state->has_quit && member->fate == PPI_PRESENT &&
           !member->is_suspected && (set < PROMISED || state->promised == ballot) &&
           (set < ACCEPTED || state->accepted == ballot);
}

static bool is_known_to_have_ended(const struct ppi_consensus *consensus, enum set set, int index)
{
    for (int i = 0; i < consensus->size; i++)
        if (is_in(consensus, set, i) &&
            !has_bit(consensus->members[i].state->words + consensus->word_count, index))
            return false;
    return true;
}

static bool is_quorum(const struct ppi_consensus *consensus, enum set set)
{
    int count = 0;
    for (int i = 0; i < consensus->size; i++)
        count += is_in(consensus, set, i);
    if (2 * count + is_in(consensus, set, 0) > consensus->size)
        return true;
    for (int i = 0; i < consensus->size; i++)
        if (!is_in(consensus, set, i) && !is_known_to_have_ended(consensus, set, i))
            return false;
    return true;
}

static bool is_complete(const struct ppi_consensus *consensus, enum set set)
{
    for (int i = 0; i < consensus->size; i++)
        if (is_in(consensus, ACTIVE, i) && !is_in(consensus, set, i))
            return false;
    return is_quorum(consensus, set);
}

static int find_coordinator(const struct ppi_consensus *consensus)
{
    int index = 0;
    while (!is_in(consensus, ACTIVE, index))
        index++;
    return index;
}

static bool awaits_callers(const struct ppi_consensus *consensus, uint64_t now)
{
    for (int i = 0; i < consensus->size && now < consensus->deadline; i++)
        if (consensus->members[i].state->version == 0 && consensus->members[i].fate == PPI_PRESENT)
            return true;
    return false;
}

/* ---- Paxos ---- */

static void copy_proposal(const struct ppi_consensus *consensus,
                          const struct ppi_shrink_state *from)
{
    struct ppi_shrink_state *own = own_state(consensus);
    own->step = from->step;
    memmove(own->words, from->words, consensus->word_count * sizeof *own->words);
}

static void decide(const struct ppi_consensus *consensus)
{
    own_state(consensus)->has_decided = true;
    own_state(consensus)->version++;
}

static void follow(const struct ppi_consensus *consensus)
{
    struct ppi_shrink_state *own = own_state(consensus);
    for (int i = 0; i < consensus->size; i++) {
        const struct ppi_shrink_state *other = consensus->members[i].state;
        if (other->has_decided) {
            copy_proposal(consensus, other);
            decide(consensus);
            return;
        }
        if (other->promised > own->promised) {
            own->promised = other->promised;
            own->version++;
        }
        if (other->accepted == own->promised && own->accepted != own->promised) {
            copy_proposal(consensus, other);
            own->accepted = own->promised;
            own->version++;
        }
    }
}

static void propose(const struct ppi_consensus *consensus)
{
    struct ppi_shrink_state *own = own_state(consensus);
    const struct ppi_shrink_state *latest = own;
    for (int i = 0; i < consensus->size; i++)
        if (is_in(consensus, PROMISED, i) &&
            consensus->members[i].state->accepted > latest->accepted)
            latest = consensus->members[i].state;
    if (latest->accepted > 0) {
        copy_proposal(consensus, latest);
    } else {
        own->step = UINT64_MAX;
        for (int i = 0; i < consensus->size; i++)
            if (is_in(consensus, PROMISED, i)) {
                set_bit(own->words, i);
                own->step = ppi_min(own->step, consensus->members[i].state->own_step);
            }
    }
    own->accepted = own->promised;
    own->version++;
}

/* Ballot b belongs to the member (b - 1) modulo the size. Two members that cannot hear each other
 * may both coordinate, so each waits longer after each ballot that it opens. */
static void coordinate(struct ppi_consensus *consensus, uint64_t now)
{
    struct ppi_shrink_state *own = own_state(consensus);
    const uint64_t size = (uint64_t)consensus->size, index = (uint64_t)consensus->index;
    if (own->promised == 0 || (own->promised - 1) % size != index) {
        if (now < consensus->next_ballot_at)
            return;
        own->promised = (own->promised + size - 1) / size * size + index + 1;
        own->version++;
        const uint64_t shift = ppi_min(consensus->ballots++, LONGEST_BACKOFF_SHIFT);
        consensus->next_ballot_at = now + ((1 + index % 4) * PPI_MILLISECOND << shift);
    }
    if (own->accepted != own->promised && is_complete(consensus, PROMISED))
        propose(consensus);
}

/* ---- Members that hold the others up ---- */

/* The coordinator suspects the members that are behind, or all others if it has no quorum. Any
 * other member waits twice as long, and then suspects the coordinator. */
static void suspect(struct ppi_consensus *consensus, uint64_t now)
{
    const struct ppi_shrink_state *own = own_state(consensus);
    const int coordinator = find_coordinator(consensus);
    const bool coordinates = coordinator == consensus->index;
    if ((now - consensus->quiet_since) / (coordinates ? 1 : 2) < consensus->patience)
        return;
    const enum set phase = own->accepted == own->promised ? ACCEPTED : PROMISED;
    const bool has_no_quorum = !is_quorum(consensus, ACTIVE);
    for (int i = 0; i < consensus->size; i++)
        if (i != consensus->index &&
            (coordinates ? has_no_quorum || !is_in(consensus, phase, i) : i == coordinator))
            consensus->members[i].is_suspected = true;
    consensus->quiet_since = now;
}

/* Members that are too few wait only while all the others may yet be found to have ended. */
static bool is_hopeless(const struct ppi_consensus *consensus)
{
    if (is_quorum(consensus, ACTIVE))
        return false;
    for (int i = 0; i < consensus->size; i++) {
        const enum ppi_fate fate = consensus->members[i].fate;
        if (!is_in(consensus, ACTIVE, i) && (fate == PPI_PRESENT || fate == PPI_OUT_OF_REACH))
            return true;
    }
    return false;
}

void ppi_consensus_advance(struct ppi_consensus *consensus, uint64_t now)
{
    const struct ppi_shrink_state *own = own_state(consensus);
    follow(consensus);
    const bool awaits = awaits_callers(consensus, now);
    if (consensus->has_news || awaits || consensus->quiet_since == 0)
        consensus->quiet_since = now;
    consensus->has_news = false;
    if (own->has_decided || awaits)
        return;
    suspect(consensus, now);
    if (find_coordinator(consensus) == consensus->index)
        coordinate(consensus, now);
    if (own->accepted > 0 && own->accepted == own->promised && is_complete(consensus, ACCEPTED))
        decide(consensus);
    else if (is_hopeless(consensus))
        ppi_consensus_quit(consensus);
}
