/* Schedules by earliest finish time: each stripe goes to the pair that would finish it first, at
 * the pair's measured speed. The speed that a NIC reports says nothing of a shaper, a router or
 * other traffic.
 *
 * Only a little work is queued ahead, so a wrong estimate costs little, and is soon corrected. */
#include "core/link/routes/stripe_plan.h"

#include "base/bytes.h"
#include "base/units.h"

/* A stripe takes about one time slice. A pair has two stripes under way, so that it works on one
 * while the next is requested. It also has at least LEAST_AHEAD of work, which outlasts a rank's
 * being descheduled. */
#define LEAST_AHEAD (40 * PPI_MILLISECOND)
#define LEAST_SLICE (5 * PPI_MILLISECOND)
#define MOST_SLICE (100 * PPI_MILLISECOND)
/* A pair's speed is averaged over this much of its working time. */
#define AVERAGING_TIME (100 * PPI_MILLISECOND)
/* A pair that has been idle for IDLE_ROUNDS rounds of stripes is measured again. */
enum { IDLE_ROUNDS = 8, MOST_RETRIALS = 16 };

static uint64_t least_of(const struct ppi_stripe_bounds *bounds)
{
    return ppi_min(bounds->least, bounds->most);
}

static uint64_t short_queue(const struct ppi_stripe_bounds *bounds)
{
    return 2 * least_of(bounds) * bounds->links;
}

static uint64_t round_to_cache_lines(uint64_t size)
{
    return size - size % PPI_CACHE_LINE;
}

/* Clamps a stripe's size to the bounds, and leaves no remainder that would be too small. */
static uint64_t fit(const struct ppi_stripe_bounds *bounds, uint64_t left, uint64_t size)
{
    const uint64_t least = least_of(bounds);
    size = ppi_min(ppi_max(round_to_cache_lines(size), least), bounds->most);
    if (size + least <= left)
        return size;
    if (left <= bounds->most)
        return left;
    return left >= 2 * least ? left - least : bounds->most;
}

static uint64_t equal_share(const struct ppi_stripe_bounds *bounds)
{
    uint64_t wanted = (uint64_t)(bounds->links + bounds->pairs - 1) / bounds->pairs * bounds->pairs;
    return bounds->size / ppi_max(1, ppi_min(wanted, bounds->size / least_of(bounds)));
}

uint64_t ppi_plan_even(const struct ppi_stripe_bounds *bounds, uint64_t left)
{
    return fit(bounds, left, equal_share(bounds));
}

/* Speeds are in bytes a nanosecond. */
struct speeds {
    double of[PPI_MAX_PAIRS];
    double total, slice;
};

static bool is_measured(const struct ppi_throughput *throughput)
{
    return throughput->bytes > 0;
}

/* A pair that is not measured yet counts as the fastest, so that it gets a stripe to be measured
 * by. */
static void estimate(const struct ppi_stripe_bounds *bounds,
                     struct ppi_throughput *const *throughputs, int count, struct speeds *speeds)
{
    double fastest = 0;
    uint64_t slice = LEAST_SLICE;
    for (int i = 0; i < count; i++) {
        speeds->of[i] = (double)throughputs[i]->bytes / (double)ppi_max(throughputs[i]->time, 1);
        fastest = speeds->of[i] > fastest ? speeds->of[i] : fastest;
        /* A slice must cover the slowest pair's smallest stripe, or that pair would never be the
         * first to finish. */
        if (is_measured(throughputs[i]) && (double)least_of(bounds) > speeds->of[i] * (double)slice)
            slice = (double)least_of(bounds) > speeds->of[i] * MOST_SLICE
                        ? MOST_SLICE
                        : (uint64_t)((double)least_of(bounds) / speeds->of[i]);
    }
    speeds->slice = (double)slice;
    speeds->total = 0;
    for (int i = 0; i < count; i++) {
        if (!is_measured(throughputs[i]))
            speeds->of[i] = fastest > 0 ? fastest : 1;
        speeds->total += speeds->of[i];
    }
}

/* Until a pair is measured, it gets only a short queue, or a single stripe if it was slow
 * before. */
static bool has_enough_for_trial(const struct ppi_stripe_bounds *bounds,
                                 const struct ppi_throughput *throughput)
{
    return !is_measured(throughput) &&
           throughput->queued >= (throughput->retrials > 0 ? 1 : short_queue(bounds));
}

/* Estimates the bytes that the pair has yet to move. Part of its queue has arrived by now, unless
 * the pair has stalled. */
static double backlog_of(const struct ppi_throughput *throughput, double speed, uint64_t now)
{
    const double arrived = speed * (double)(now - throughput->since),
                 half = (double)throughput->queued / 2;
    return (double)throughput->queued - (arrived < half ? arrived : half);
}

/* Returns the size of the equal stripes that a pair's share is cut into. The shares are such that
 * all pairs finish together. */
static uint64_t part_of_share(const struct ppi_stripe_bounds *bounds, double share, uint64_t slice)
{
    const uint64_t bytes = share > 0 ? (uint64_t)share : 0;
    const uint64_t usual = ppi_max(slice / bounds->links, least_of(bounds));
    const uint64_t stripes = ppi_max(bytes / usual, 1);
    return ppi_min(bytes / stripes, equal_share(bounds));
}

/* Returns whether a transfer is much shorter than another that has used the pair since it was idle.
 */
static bool note_transfer(struct ppi_throughput *throughput, uint64_t size)
{
    throughput->longest = ppi_max(throughput->queued > 0 ? throughput->longest : 0, size);
    return size <= throughput->longest / 4;
}

int ppi_plan_next(const struct ppi_stripe_bounds *bounds, uint64_t left,
                  struct ppi_throughput *const *throughputs, int count, uint64_t now,
                  uint64_t *size)
{
    struct speeds speeds;
    estimate(bounds, throughputs, count, &speeds);
    *size = fit(bounds, left, 0);
    double soonest = 0, work = (double)left;
    int best = -1;
    for (int i = 0; i < count; i++) {
        work += backlog_of(throughputs[i], speeds.of[i], now);
        double finish = (double)(throughputs[i]->queued + *size) / speeds.of[i];
        if (!has_enough_for_trial(bounds, throughputs[i]) && (best < 0 || finish < soonest)) {
            soonest = finish;
            best = i;
        }
    }
    if (best < 0)
        return best;
    const bool is_short = note_transfer(throughputs[best], bounds->size);
    if (!is_measured(throughputs[best]))
        return best;

    /* As in TCP's slow start, a pair's queue grows with the bytes that it has moved. Otherwise the
     * first pair to be measured would take everything. */
    const uint64_t moved = throughputs[best]->bytes;
    const uint64_t slice = ppi_min((uint64_t)(speeds.of[best] * speeds.slice), moved);
    const uint64_t ahead = ppi_min((uint64_t)(speeds.of[best] * LEAST_AHEAD), 2 * moved);
    const uint64_t room = ppi_max(short_queue(bounds), ppi_max(2 * slice, ahead));
    /* A long transfer refills the queue as soon as a stripe ends. So a short one has room beyond
     * that, and the link then lets it overtake. */
    if (throughputs[best]->queued >= (is_short ? 2 * room : room))
        return -1;
    const double share =
        work * speeds.of[best] / speeds.total - backlog_of(throughputs[best], speeds.of[best], now);
    *size = fit(bounds, left, part_of_share(bounds, share, slice));
    return best;
}

/* Forgets the speed of a pair that is skipped for long, since the pair may have seemed slow only
 * because a rank paused. A pair that is really slow costs time whenever it is tried, so the trials
 * back off exponentially. */
static void note_skipped(struct ppi_throughput *throughput, int pairs)
{
    if (++throughput->skipped >> throughput->retrials < IDLE_ROUNDS * (unsigned)pairs)
        return;
    throughput->bytes = throughput->time = 0;
    throughput->retrials += throughput->retrials < MOST_RETRIALS;
}

void ppi_plan_note_begun(struct ppi_throughput *const *throughputs, int count, int taker,
                         uint64_t size, uint64_t now)
{
    for (int i = 0; i < count; i++)
        if (i != taker && throughputs[i]->queued == 0 && is_measured(throughputs[i]))
            note_skipped(throughputs[i], count);
    struct ppi_throughput *throughput = throughputs[taker];
    if (throughput->queued == 0)
        throughput->since = now;
    throughput->queued += size;
    throughput->skipped = 0;
    if (is_measured(throughput))
        throughput->retrials = 0;
}

void ppi_plan_note_ended(struct ppi_throughput *throughput, uint64_t size, bool has_landed,
                         uint64_t now)
{
    assert(size <= throughput->queued);
    throughput->queued -= size;
    if (!has_landed)
        return;
    if (throughput->time > AVERAGING_TIME) {
        throughput->bytes =
            (uint64_t)((double)throughput->bytes * AVERAGING_TIME / (double)throughput->time);
        throughput->time = AVERAGING_TIME;
    }
    throughput->bytes += size;
    throughput->time += now - throughput->since;
    throughput->since = now;
}
