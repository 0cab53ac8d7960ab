/* The stripe plan: how a transfer is cut, and which NIC pair takes each stripe. Pure functions. */
#ifndef PPI_STRIPE_PLAN_H
#define PPI_STRIPE_PLAN_H

#include <stdbool.h>
#include <stdint.h>

/* How one transfer may be cut. Where the bounds on a stripe disagree, `most` wins. */
struct ppi_cut {
    uint64_t size;
    uint64_t least, most;
    unsigned pairs;
    unsigned links; /* Of each pair. */
};

/* The size of the next stripe, if all are equal. `left` is what is in no stripe yet. */
uint64_t ppi_plan_even(const struct ppi_cut *cut, uint64_t left);

/* How one pair does in one direction. All zeros to begin with. */
struct ppi_gauge {
    uint64_t queued;      /* Bytes under way. */
    uint64_t since;       /* When a stripe last ended, or it last began to work. */
    uint64_t bytes, time; /* What it has moved lately, and how long it worked for that. */
    unsigned passed_over; /* Stripes that others took while it was idle. */
    unsigned retrials;    /* How often in a row it was measured anew for that. */
};

/* Returns which of the pairs takes the next stripe, and stores its size; or -1 if they have enough
 * to do until a stripe ends. Of equals, the earlier is taken. */
int ppi_plan_next(const struct ppi_cut *cut, uint64_t left, struct ppi_gauge *const *gauges,
                  int count, uint64_t now, uint64_t *size);

void ppi_plan_note_begun(struct ppi_gauge *const *gauges, int count, int taker, uint64_t size,
                         uint64_t now);
void ppi_plan_note_ended(struct ppi_gauge *gauge, uint64_t size, bool has_landed, uint64_t now);

#endif
