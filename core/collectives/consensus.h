/* One member's part in agreeing on a group's survivors. It sends nothing and reads no clock: the
 * caller sends this member's state to all members whenever its version has risen. */
#pragma once

#include <parcelport.h>

#include "core/interfaces/wire.h"

struct ppi_consensus;

/* This member stops waiting for others to call at `deadline`. It suspects a member that has called,
 * and then holds the others up for `patience`. Both may be PPI_NEVER. Returns memory from malloc,
 * or NULL. */
struct ppi_consensus *ppi_consensus_create(int size, int index, uint64_t step, uint64_t deadline,
                                           uint64_t patience);

/* Takes a state that a member has sent. Returns false if the state is malformed. */
bool ppi_consensus_take(struct ppi_consensus *consensus, int member, pp_chunk state);
/* What is known of a member. A departed member's fate is pending until the failure detector has
 * told whether the member runs no more, or may be going on out of reach. */
enum ppi_fate { PPI_PRESENT, PPI_FATE_PENDING, PPI_OUT_OF_REACH, PPI_HAS_ENDED };
/* No more states will be taken from the member. */
void ppi_consensus_note_departure(struct ppi_consensus *consensus, int member, enum ppi_fate fate);
/* Does all that this member can do now. The agreement is over once it has decided or quit. */
void ppi_consensus_advance(struct ppi_consensus *consensus, uint64_t now);
void ppi_consensus_quit(struct ppi_consensus *consensus);

/* This member's state, and the size of any state. */
const struct ppi_shrink_state *ppi_consensus_state(const struct ppi_consensus *consensus);
size_t ppi_consensus_state_size(const struct ppi_consensus *consensus);
/* Whether the member is among those of the proposal that this member has accepted or decided on. */
bool ppi_consensus_includes(const struct ppi_consensus *consensus, int member);
