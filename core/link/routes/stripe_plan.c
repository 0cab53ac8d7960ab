/* Gives each stripe to the pair that would finish it first, by the speed that it has shown: the
 * speed that a NIC reports says nothing of a shaper, a router or other traffic.
 *
 * Only a little work is handed out ahead, so a wrong guess costs little, and is soon corrected. */
#include "core/link/routes/stripe_plan.h"

#include "base/bytes.h"
#include "base/units.h"
#include "core/link/routes/pairing.h"

/* A stripe takes about a slice of time. A pair has two under way, so that it works on one while the
 * next is asked for; and enough to outlast a rank that the scheduler has put aside. */
#define LEAST_AHEAD (40 * PPI_MILLISECOND)
#define LEAST_SLICE (5 * PPI_MILLISECOND)
#define MOST_SLICE (100 * PPI_MILLISECOND)
/* How much of its working time a pair's speed is taken over. */
#define MEMORY (100 * PPI_MILLISECOND)
/* How many rounds of stripes pass a pair over before it is first measured anew. */
enum { PATIENCE = 8, MOST_RETRIALS = 16 };

static uint64_t least_of(const struct ppi_stripe_bounds *cut)
{
    return ppi_min(cut->least, cut->most);
}

static uint64_t short_queue(const struct ppi_stripe_bounds *cut)
{
    return 2 * least_of(cut) * cut->links;
}

static uint64_t whole_lines(uint64_t size)
{
    return size - size % PPI_CACHE_LINE;
}

/* Brings a size within the bounds, and leaves no rest that would be too small. */
static uint64_t fit(const struct ppi_stripe_bounds *cut, uint64_t left, uint64_t size)
{
    const uint64_t least = least_of(cut);
    size = ppi_min(ppi_max(whole_lines(size), least), cut->most);
    if (size + least <= left)
        return size;
    if (left <= cut->most)
        return left;
    return left >= 2 * least ? left - least : cut->most;
}

static uint64_t equal_share(const struct ppi_stripe_bounds *cut)
{
    uint64_t wanted = (uint64_t)(cut->links + cut->pairs - 1) / cut->pairs * cut->pairs;
    return cut->size / ppi_max(1, ppi_min(wanted, cut->size / least_of(cut)));
}

uint64_t ppi_plan_even(const struct ppi_stripe_bounds *cut, uint64_t left)
{
    return fit(cut, left, equal_share(cut));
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

/* A pair that is not measured counts as the fastest, so that it gets the chance to be. */
static void estimate(const struct ppi_stripe_bounds *cut, struct ppi_throughput *const *throughputs,
                     int count, struct speeds *speeds)
{
    double fastest = 0;
    uint64_t slice = LEAST_SLICE;
    for (int i = 0; i < count; i++) {
        speeds->of[i] = (double)throughputs[i]->bytes / (double)ppi_max(throughputs[i]->time, 1);
        fastest = speeds->of[i] > fastest ? speeds->of[i] : fastest;
        /* Or the slowest would never be the first to finish. */
        if (is_measured(throughputs[i]) && (double)least_of(cut) > speeds->of[i] * (double)slice)
            slice = (double)least_of(cut) > speeds->of[i] * MOST_SLICE
                        ? MOST_SLICE
                        : (uint64_t)((double)least_of(cut) / speeds->of[i]);
    }
    speeds->slice = (double)slice;
    speeds->total = 0;
    for (int i = 0; i < count; i++) {
        if (!is_measured(throughputs[i]))
            speeds->of[i] = fastest > 0 ? fastest : 1;
        speeds->total += speeds->of[i];
    }
}

/* Until it is measured, a pair gets a short queue; or one stripe, if it was slow before. */
static bool has_enough_for_trial(const struct ppi_stripe_bounds *cut,
                                 const struct ppi_throughput *throughput)
{
    return !is_measured(throughput) &&
           throughput->queued >= (throughput->retrials > 0 ? 1 : short_queue(cut));
}

/* Part of what is under way has arrived by now, unless the pair has stalled. */
static double backlog_of(const struct ppi_throughput *throughput, double speed, uint64_t now)
{
    const double arrived = speed * (double)(now - throughput->since),
                 half = (double)throughput->queued / 2;
    return (double)throughput->queued - (arrived < half ? arrived : half);
}

/* The pair's share is what lets all of them finish together. It goes in equal stripes. */
static uint64_t part_of_share(const struct ppi_stripe_bounds *cut, double share, uint64_t slice)
{
    const uint64_t bytes = share > 0 ? (uint64_t)share : 0;
    const uint64_t usual = ppi_max(slice / cut->links, least_of(cut));
    const uint64_t stripes = ppi_max(bytes / usual, 1);
    return ppi_min(bytes / stripes, equal_share(cut));
}

int ppi_plan_next(const struct ppi_stripe_bounds *cut, uint64_t left,
                  struct ppi_throughput *const *throughputs, int count, uint64_t now,
                  uint64_t *size)
{
    struct speeds speeds;
    estimate(cut, throughputs, count, &speeds);
    *size = fit(cut, left, 0);
    double soonest = 0, work = (double)left;
    int best = -1;
    for (int i = 0; i < count; i++) {
        work += backlog_of(throughputs[i], speeds.of[i], now);
        double finish = (double)(throughputs[i]->queued + *size) / speeds.of[i];
        if (!has_enough_for_trial(cut, throughputs[i]) && (best < 0 || finish < soonest)) {
            soonest = finish;
            best = i;
        }
    }
    if (best < 0 || !is_measured(throughputs[best]))
        return best;

    /* Trust grows with what it has moved, or the first to be measured would take everything. */
    const uint64_t trusted = throughputs[best]->bytes;
    const uint64_t slice = ppi_min((uint64_t)(speeds.of[best] * speeds.slice), trusted);
    const uint64_t ahead = ppi_min((uint64_t)(speeds.of[best] * LEAST_AHEAD), 2 * trusted);
    if (throughputs[best]->queued >= ppi_max(short_queue(cut), ppi_max(2 * slice, ahead)))
        return -1;
    const double share =
        work * speeds.of[best] / speeds.total - backlog_of(throughputs[best], speeds.of[best], now);
    *size = fit(cut, left, part_of_share(cut, share, slice));
    return best;
}

/* A pair that seemed slow only because a rank paused would never be used again. One that is slow
 * indeed costs time whenever it is tried, so each retrial waits twice as long. */
static void pass_over(struct ppi_throughput *throughput, int pairs)
{
    if (++throughput->passed_over >> throughput->retrials < PATIENCE * (unsigned)pairs)
        return;
    throughput->bytes = throughput->time = 0;
    throughput->retrials += throughput->retrials < MOST_RETRIALS;
}

void ppi_plan_note_begun(struct ppi_throughput *const *throughputs, int count, int taker,
                         uint64_t size, uint64_t now)
{
    for (int i = 0; i < count; i++)
        if (i != taker && throughputs[i]->queued == 0 && is_measured(throughputs[i]))
            pass_over(throughputs[i], count);
    struct ppi_throughput *throughput = throughputs[taker];
    if (throughput->queued == 0)
        throughput->since = now;
    throughput->queued += size;
    throughput->passed_over = 0;
    if (is_measured(throughput))
        throughput->retrials = 0;
}

void ppi_plan_note_ended(struct ppi_throughput *throughput, uint64_t size, bool has_landed,
                         uint64_t now)
{
    throughput->queued -= size;
    if (!has_landed)
        return;
    if (throughput->time > MEMORY) {
        throughput->bytes =
            (uint64_t)((double)throughput->bytes * MEMORY / (double)throughput->time);
        throughput->time = MEMORY;
    }
    throughput->bytes += size;
    throughput->time += now - throughput->since;
    throughput->since = now;
}
