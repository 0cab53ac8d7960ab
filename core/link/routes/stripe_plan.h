/* The stripe plan decides how a transfer is cut into stripes, and which NIC pair takes each stripe.
 * The functions touch only their arguments. */
#pragma once

#include "core/state/records/routes.h"

/* The limits on the stripes of one transfer of `size` bytes. If `least` exceeds `most`, then `most`
 * wins. */
struct ppi_stripe_bounds {
    uint64_t size;
    uint64_t least, most;
    unsigned pairs;
    unsigned links; /* The number of links in each pair. */
};

/* Returns the size of the next stripe, if all stripes are equal. `left` counts the bytes that are
 * in no stripe yet. */
uint64_t ppi_plan_even(const struct ppi_stripe_bounds *bounds, uint64_t left);

/* Returns the index of the pair that takes the next stripe, and stores the stripe's size. Returns
 * -1 if the pairs have enough work until a stripe ends. The lower index wins a tie. */
int ppi_plan_next(const struct ppi_stripe_bounds *bounds, uint64_t left,
                  struct ppi_throughput *const *throughputs, int count, uint64_t now,
                  uint64_t *size);

/* These two update the measurements when pair `taker` begins a stripe, and when a stripe ends. */
void ppi_plan_note_begun(struct ppi_throughput *const *throughputs, int count, int taker,
                         uint64_t size, uint64_t now);
void ppi_plan_note_ended(struct ppi_throughput *throughput, uint64_t size, bool has_landed,
                         uint64_t now);
