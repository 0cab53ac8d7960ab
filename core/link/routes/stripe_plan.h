/* The stripe plan: how a transfer is cut, and which NIC pair takes each stripe. Pure functions. */
#ifndef PPI_STRIPE_PLAN_H
#define PPI_STRIPE_PLAN_H

#include "core/state/records/routes.h"
#include <stdbool.h>
#include <stdint.h>

/* How one transfer may be cut. Where the bounds on a stripe disagree, `most` wins. */
struct ppi_stripe_bounds {
    uint64_t size;
    uint64_t least, most;
    unsigned pairs;
    unsigned links; /* Of each pair. */
};

/* The size of the next stripe, if all are equal. `left` is what is in no stripe yet. */
uint64_t ppi_plan_even(const struct ppi_stripe_bounds *cut, uint64_t left);

/* Returns which of the pairs takes the next stripe, and stores its size; or -1 if they have enough
 * to do until a stripe ends. Of equals, the earlier is taken. */
int ppi_plan_next(const struct ppi_stripe_bounds *cut, uint64_t left,
                  struct ppi_throughput *const *throughputs, int count, uint64_t now,
                  uint64_t *size);

void ppi_plan_note_begun(struct ppi_throughput *const *throughputs, int count, int taker,
                         uint64_t size, uint64_t now);
void ppi_plan_note_ended(struct ppi_throughput *throughput, uint64_t size, bool has_landed,
                         uint64_t now);

#endif
