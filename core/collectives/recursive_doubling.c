/* Recursive doubling: in each round two groups of ranks exchange their data, and merge into one
 * group.
 *
 * The pattern of messages depends only on the number of ranks. Ranks that call different
 * collectives therefore still meet and can compare their arguments, and no rank gets more than one
 * collective ahead. */
#include "core/collectives/recursive_doubling.h"

#include "core/collectives/failure.h"
#include "core/collectives/reduce.h"

/* The algorithm needs a power of two of participants, so the ranks are folded onto virtual ranks,
 * as in MPICH. Each of the first `pairs` virtual ranks stands for two ranks, and the even rank of
 * the two is the leader, which takes part for both. */
struct folding {
    int count, pairs;
    int vrank; /* This rank's virtual rank. */
};

static struct folding folding_of(const struct ppi_job *job)
{
    const int count = 1 << (31 - __builtin_clz((unsigned)job->size));
    const int pairs = job->size - count;
    return (struct folding){count, pairs,
                            job->rank < 2 * pairs ? job->rank / 2 : job->rank - pairs};
}

static int leader_of(const struct folding *folding, int vrank)
{
    return vrank + (vrank < folding->pairs ? vrank : folding->pairs);
}

int ppi_doubling_partners(const struct ppi_job *job, int partners[PPI_MAX_PARTNERS])
{
    const struct folding folding = folding_of(job);
    int count = 0;
    if (folding.vrank < folding.pairs)
        partners[count++] = job->rank ^ 1;
    if (leader_of(&folding, folding.vrank) == job->rank)
        for (int distance = 1; distance < folding.count; distance *= 2)
            partners[count++] = leader_of(&folding, folding.vrank ^ distance);
    return count;
}

/* The ranks from `first` up to, but not including, `end`. */
struct group {
    int first, end;
};

/* The ranks in the aligned block of `count` virtual ranks that contains `vrank`. */
static struct group group_around(const struct folding *folding, int vrank, int count)
{
    const int first = vrank & -count;
    return (struct group){leader_of(folding, first), leader_of(folding, first + count)};
}

struct exchange {
    struct ppi_collective *collective;
    uint8_t *data;
    struct ppi_mismatch *mismatch;
};

struct span {
    uint8_t *bytes;
    size_t size;
};

/* The part of the data that the group has, and must send to the rank `receiver`. */
static struct span data_of(const struct exchange *exchange, struct group group, int receiver)
{
    const struct ppi_collective_args *args = &exchange->collective->envelope.args;
    const int root = (int)args->root;
    if (!exchange->data || (args->kind == PPI_BROADCAST &&
                            (root < group.first || root >= group.end || root == receiver)))
        return (struct span){0};
    if (args->kind != PPI_ALLGATHER)
        return (struct span){exchange->data, args->size};
    return (struct span){exchange->data + (size_t)group.first * args->size,
                         (size_t)(group.end - group.first) * args->size};
}

/* Once a mismatch is known, the mismatch travels instead of the data. */
static pp_status send_to(const struct exchange *exchange, int partner, struct group ours)
{
    struct ppi_collective *collective = exchange->collective;
    if (ppi_is_mismatch(exchange->mismatch)) {
        collective->envelope.kind = PPI_MESSAGE_MISMATCH;
        return ppi_collective_send(collective, partner, exchange->mismatch,
                                   sizeof *exchange->mismatch);
    }
    const struct span data = data_of(exchange, ours, partner);
    return ppi_collective_send(collective, partner, data.bytes, data.size);
}

/* Merges a partner's message into the data, or records a mismatch. Returns false if the message is
 * invalid. */
static bool merge(const struct exchange *exchange, const struct ppi_collective_message *message,
                  struct group theirs)
{
    const struct ppi_job *job = exchange->collective->lane->job;
    const struct ppi_collective_args *args = &exchange->collective->envelope.args;
    if (message->envelope.kind == PPI_MESSAGE_MISMATCH &&
        message->size == sizeof(struct ppi_mismatch)) {
        memcpy(exchange->mismatch, message->content, message->size);
        return ppi_is_mismatch(exchange->mismatch);
    }
    if (message->envelope.kind != PPI_MESSAGE_DATA)
        return false;
    if (memcmp(&message->envelope.args, args, sizeof *args) != 0) {
        *exchange->mismatch = (struct ppi_mismatch){
            {(uint32_t)job->rank, (uint32_t)message->source}, {*args, message->envelope.args}};
        return true;
    }

    const struct span data = data_of(exchange, theirs, job->rank);
    if (message->size != data.size)
        return false;
    const bool is_result = theirs.end - theirs.first == job->size;
    if (is_result || args->kind == PPI_BROADCAST || args->kind == PPI_ALLGATHER)
        ppi_copy(data.bytes, message->content, data.size);
    else if (data.size > 0)
        ppi_reduce(args, data.bytes, message->content, data.size);
    return true;
}

static pp_status receive_from(const struct exchange *exchange, int partner, struct group theirs)
{
    const struct ppi_collective *collective = exchange->collective;
    struct ppi_collective_message *message;
    pp_status status = ppi_collective_receive(collective, partner, &message);
    if (status != PP_OK)
        return status;
    if (!ppi_is_mismatch(exchange->mismatch) && !merge(exchange, message, theirs))
        status = ppi_collective_fail_malformed(collective->lane->peers[partner]);
    ppi_collective_release(collective->lane, message);
    return status;
}

static pp_status run_rounds(const struct exchange *exchange, const struct folding *folding)
{
    pp_status status = PP_OK;
    for (int distance = 1; distance < folding->count && status == PP_OK; distance *= 2) {
        const int opposite = folding->vrank ^ distance, partner = leader_of(folding, opposite);
        status = send_to(exchange, partner, group_around(folding, folding->vrank, distance));
        if (status == PP_OK)
            status = receive_from(exchange, partner, group_around(folding, opposite, distance));
    }
    return status;
}

pp_status ppi_recursive_doubling(struct ppi_collective *collective, void *data,
                                 struct ppi_mismatch *mismatch)
{
    const struct exchange exchange = {collective, data, mismatch};
    const struct ppi_job *job = collective->lane->job;
    const struct folding folding = folding_of(job);
    if (folding.vrank >= folding.pairs)
        return run_rounds(&exchange, &folding);

    const int even = 2 * folding.vrank, odd = even + 1;
    const struct group follower = {odd, odd + 1}, everyone = {0, job->size};
    if (job->rank == odd) {
        pp_status status = send_to(&exchange, even, follower);
        return status == PP_OK ? receive_from(&exchange, even, everyone) : status;
    }
    pp_status status = receive_from(&exchange, odd, follower);
    if (status == PP_OK)
        status = run_rounds(&exchange, &folding);
    return status == PP_OK ? send_to(&exchange, odd, everyone) : status;
}
