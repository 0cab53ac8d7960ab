/* A roster: which actions each of a span of ranks has registered, in the form that travels. */
#ifndef PPI_ROSTER_H
#define PPI_ROSTER_H

#include "core/state/actions.h"

struct ppi_roster {
    uint8_t *bytes; /* From malloc. */
    size_t size;
};

/* The roster of this rank alone. Also gives its actions their numbers. */
pp_status ppi_roster_of(struct ppi_actions *actions, struct ppi_roster *roster);

/* Extends it with the roster of the ranks that follow. Equal sets of names are stored once. */
pp_status ppi_roster_extend(struct ppi_roster *roster, const void *next, size_t next_size);

/* From the whole job's roster, learns each rank's numbers and which actions are unordered. */
pp_status ppi_roster_apply(const void *bytes, size_t size, int ranks, struct ppi_actions *actions);

#endif
