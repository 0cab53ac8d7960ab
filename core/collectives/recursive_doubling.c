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

int ppi_butterfly_partners(const struct ppi_job *job, int partners[PPI_MOST_PARTNERS])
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
    struct ppi_mailing *mailing;
    uint8_t *data;
    struct ppi_dissent *dissent;
};

struct span {
    uint8_t *bytes;
    size_t size;
};

/* The part of the data that a group knows, and has to tell the rank `listener`. */
static struct span news_of(const struct butterfly *butterfly, struct group group, int listener)
{
    const struct ppi_terms *terms = &butterfly->mailing->envelope.terms;
    const int root = (int)terms->root;
    if (!butterfly->data || (terms->kind == PPI_BROADCAST &&
                             (root < group.first || root >= group.end || root == listener)))
        return (struct span){0};
    if (terms->kind != PPI_ALLGATHER)
        return (struct span){butterfly->data, terms->size};
    return (struct span){butterfly->data + (size_t)group.first * terms->size,
                         (size_t)(group.end - group.first) * terms->size};
}

static pp_status tell(const struct butterfly *butterfly, int partner, struct group ours)
{
    struct ppi_mailing *mailing = butterfly->mailing;
    if (ppi_is_dissent(butterfly->dissent)) {
        mailing->envelope.kind = PPI_LETTER_DISSENT;
        return ppi_mail_send(mailing, partner, butterfly->dissent, sizeof *butterfly->dissent);
    }
    const struct span news = news_of(butterfly, ours, partner);
    return ppi_mail_send(mailing, partner, news.bytes, news.size);
}

/* False if the letter is malformed. */
static bool take_in(const struct butterfly *butterfly, const struct ppi_letter *letter,
                    struct group theirs)
{
    const struct ppi_job *job = butterfly->mailing->lane->job;
    const struct ppi_terms *terms = &butterfly->mailing->envelope.terms;
    if (letter->envelope.kind == PPI_LETTER_DISSENT && letter->size == sizeof(struct ppi_dissent)) {
        memcpy(butterfly->dissent, letter->content, letter->size);
        return ppi_is_dissent(butterfly->dissent);
    }
    if (letter->envelope.kind != PPI_LETTER_DATA)
        return false;
    if (memcmp(&letter->envelope.terms, terms, sizeof *terms) != 0) {
        *butterfly->dissent = (struct ppi_dissent){{(uint32_t)job->rank, (uint32_t)letter->source},
                                                   {*terms, letter->envelope.terms}};
        return true;
    }

    const struct span news = news_of(butterfly, theirs, job->rank);
    if (letter->size != news.size)
        return false;
    const bool is_result = theirs.end - theirs.first == job->size;
    if (is_result || terms->kind == PPI_BROADCAST || terms->kind == PPI_ALLGATHER)
        ppi_copy(news.bytes, letter->content, news.size);
    else if (news.size > 0)
        ppi_reduce(terms, news.bytes, letter->content, news.size);
    return true;
}

static pp_status hear(const struct butterfly *butterfly, int partner, struct group theirs)
{
    const struct ppi_mailing *mailing = butterfly->mailing;
    struct ppi_letter *letter;
    pp_status status = ppi_mail_receive(mailing, partner, &letter);
    if (status != PP_OK)
        return status;
    if (!ppi_is_dissent(butterfly->dissent) && !take_in(butterfly, letter, theirs))
        status = ppi_mail_fail_malformed(mailing->lane->peers[partner]);
    ppi_mail_release(mailing, letter);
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

pp_status ppi_butterfly(struct ppi_mailing *mailing, void *data, struct ppi_dissent *dissent)
{
    const struct butterfly butterfly = {mailing, data, dissent};
    const struct ppi_job *job = mailing->lane->job;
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
