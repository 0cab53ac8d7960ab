/* A roster: the actions that each of a range of ranks has registered, in its wire format. */
#pragma once

#include "core/state/actions.h"

struct ppi_roster {
    uint8_t *bytes; /* From malloc. */
    size_t size;
};

/* Makes the roster of this rank alone. The first call gives this rank's actions their numbers. */
pp_status ppi_roster_of(struct ppi_actions *actions, struct ppi_roster *roster);

/* Appends the roster of the ranks that follow. Equal sets of names are stored once. */
pp_status ppi_roster_extend(struct ppi_roster *roster, const void *next, size_t next_size);

/* From the whole job's roster, learns each rank's numbers and which actions are unordered. */
pp_status ppi_roster_apply(const void *bytes, size_t size, int ranks, struct ppi_actions *actions);
/* From a connected peer's roster, makes a row of its numbers, from malloc. Such a peer has no say
 * in which actions are unordered. */
pp_status ppi_roster_read(const void *bytes, size_t size, const struct ppi_actions *actions,
                          uint32_t **numbers);
