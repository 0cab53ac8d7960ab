/* Recursive doubling: in each round, two groups of ranks swap what they know, and become one.
 *
 * Who writes to whom depends only on the number of ranks. So ranks that call different collectives
 * still meet and can compare their terms, and no rank gets more than one collective ahead. */
#include "core/collectives/recursive_doubling.h"

#include "core/collectives/failure.h"
#include "core/collectives/reduce.h"

/* Doubling needs a power of two of seats. The first few hold two ranks each, and the even one
 * speaks for both. */
struct seating {
    int seats, shared;
    int seat; /* This rank's. */
};

static struct seating seating_of(const struct ppi_job *job)
{
    const int seats = 1 << (31 - __builtin_clz((unsigned)job->size));
    const int shared = job->size - seats;
    return (struct seating){seats, shared,
                            job->rank < 2 * shared ? job->rank / 2 : job->rank - shared};
}

static int speaker_of(const struct seating *seating, int seat)
{
    return seat + (seat < seating->shared ? seat : seating->shared);
}

int ppi_doubling_partners(const struct ppi_job *job, int partners[PPI_MOST_PARTNERS])
{
    const struct seating seating = seating_of(job);
    int count = 0;
    if (seating.seat < seating.shared)
        partners[count++] = job->rank ^ 1;
    if (speaker_of(&seating, seating.seat) == job->rank)
        for (int distance = 1; distance < seating.seats; distance *= 2)
            partners[count++] = speaker_of(&seating, seating.seat ^ distance);
    return count;
}

/* The ranks from `first` to just before `end`. */
struct group {
    int first, end;
};

static struct group group_around(const struct seating *seating, int seat, int seats)
{
    const int first = seat & -seats;
    return (struct group){speaker_of(seating, first), speaker_of(seating, first + seats)};
}

struct butterfly {
    struct ppi_collective *collective;
    uint8_t *data;
    struct ppi_mismatch *mismatch;
};

struct span {
    uint8_t *bytes;
    size_t size;
};

/* The part of the data that a group knows, and has to tell the rank `listener`. */
static struct span news_of(const struct butterfly *butterfly, struct group group, int listener)
{
    const struct ppi_collective_args *args = &butterfly->collective->envelope.args;
    const int root = (int)args->root;
    if (!butterfly->data || (args->kind == PPI_BROADCAST &&
                             (root < group.first || root >= group.end || root == listener)))
        return (struct span){0};
    if (args->kind != PPI_ALLGATHER)
        return (struct span){butterfly->data, args->size};
    return (struct span){butterfly->data + (size_t)group.first * args->size,
                         (size_t)(group.end - group.first) * args->size};
}

static pp_status tell(const struct butterfly *butterfly, int partner, struct group ours)
{
    struct ppi_collective *collective = butterfly->collective;
    if (ppi_is_mismatch(butterfly->mismatch)) {
        collective->envelope.kind = PPI_MESSAGE_MISMATCH;
        return ppi_collective_send(collective, partner, butterfly->mismatch,
                                   sizeof *butterfly->mismatch);
    }
    const struct span news = news_of(butterfly, ours, partner);
    return ppi_collective_send(collective, partner, news.bytes, news.size);
}

/* False if the letter is malformed. */
static bool take_in(const struct butterfly *butterfly, const struct ppi_collective_message *message,
                    struct group theirs)
{
    const struct ppi_job *job = butterfly->collective->lane->job;
    const struct ppi_collective_args *args = &butterfly->collective->envelope.args;
    if (message->envelope.kind == PPI_MESSAGE_MISMATCH &&
        message->size == sizeof(struct ppi_mismatch)) {
        memcpy(butterfly->mismatch, message->content, message->size);
        return ppi_is_mismatch(butterfly->mismatch);
    }
    if (message->envelope.kind != PPI_MESSAGE_DATA)
        return false;
    if (memcmp(&message->envelope.args, args, sizeof *args) != 0) {
        *butterfly->mismatch = (struct ppi_mismatch){
            {(uint32_t)job->rank, (uint32_t)message->source}, {*args, message->envelope.args}};
        return true;
    }

    const struct span news = news_of(butterfly, theirs, job->rank);
    if (message->size != news.size)
        return false;
    const bool is_result = theirs.end - theirs.first == job->size;
    if (is_result || args->kind == PPI_BROADCAST || args->kind == PPI_ALLGATHER)
        ppi_copy(news.bytes, message->content, news.size);
    else if (news.size > 0)
        ppi_reduce(args, news.bytes, message->content, news.size);
    return true;
}

static pp_status hear(const struct butterfly *butterfly, int partner, struct group theirs)
{
    const struct ppi_collective *collective = butterfly->collective;
    struct ppi_collective_message *message;
    pp_status status = ppi_collective_receive(collective, partner, &message);
    if (status != PP_OK)
        return status;
    if (!ppi_is_mismatch(butterfly->mismatch) && !take_in(butterfly, message, theirs))
        status = ppi_collective_fail_malformed(collective->lane->peers[partner]);
    ppi_collective_release(collective, message);
    return status;
}

static pp_status double_up(const struct butterfly *butterfly, const struct seating *seating)
{
    pp_status status = PP_OK;
    for (int distance = 1; distance < seating->seats && status == PP_OK; distance *= 2) {
        const int opposite = seating->seat ^ distance, partner = speaker_of(seating, opposite);
        status = tell(butterfly, partner, group_around(seating, seating->seat, distance));
        if (status == PP_OK)
            status = hear(butterfly, partner, group_around(seating, opposite, distance));
    }
    return status;
}

pp_status ppi_recursive_doubling(struct ppi_collective *collective, void *data,
                                 struct ppi_mismatch *mismatch)
{
    const struct butterfly butterfly = {collective, data, mismatch};
    const struct ppi_job *job = collective->lane->job;
    const struct seating seating = seating_of(job);
    if (seating.seat >= seating.shared)
        return double_up(&butterfly, &seating);

    const int even = 2 * seating.seat, odd = even + 1;
    const struct group silent = {odd, odd + 1}, everyone = {0, job->size};
    if (job->rank == odd) {
        pp_status status = tell(&butterfly, even, silent);
        return status == PP_OK ? hear(&butterfly, even, everyone) : status;
    }
    pp_status status = hear(&butterfly, odd, silent);
    if (status == PP_OK)
        status = double_up(&butterfly, &seating);
    return status == PP_OK ? tell(&butterfly, odd, everyone) : status;
}
