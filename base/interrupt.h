/* Lets a blocking call notice pp_interrupt, which only raises a count. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* All zeros is never interrupted. */
struct ppi_interrupt {
    const _Atomic uint64_t *count;
    uint64_t seen;
};

/* Only interrupts from now on count. */
static inline struct ppi_interrupt ppi_interrupt_watch(const _Atomic uint64_t *count)
{
    return (struct ppi_interrupt){count, *count};
}

static inline bool ppi_is_interrupted(struct ppi_interrupt interrupt)
{
    return interrupt.count && *interrupt.count != interrupt.seen;
}
