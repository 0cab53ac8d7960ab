/* An operation: one collective of one group, from its posting to its end. */
#pragma once

#include "core/collectives/records.h"

/* Checks the call and the group, and gives the arguments for ppi_collective_begin. After a failure
 * nothing has begun. */
pp_status ppi_collective_check(pp_group *group, const struct ppi_collective_call *call,
                               struct ppi_collective_args *args);
/* Begins the group's next collective, in the caller's memory. `done` is NULL if the caller will
 * block until the operation has ended, and release it. Otherwise the memory is from the lane's
 * pool, and is given back before `done` runs. */
void ppi_collective_begin(struct ppi_collective *operation, pp_group *group,
                          const struct ppi_collective_call *call,
                          const struct ppi_collective_args *args, const pp_done *done);
/* Frees what an operation that has ended holds. Returns its status, and sets the error message. */
pp_status ppi_collective_release(struct ppi_collective *operation);

/* Returns the group's operation with that sequence number if it still runs, and otherwise NULL. */
struct ppi_collective *ppi_collective_find(const pp_group *group, uint32_t sequence);
/* Gives a running operation a message of recursive doubling, or a segment with its bytes. */
void ppi_collective_take(struct ppi_collective *operation, struct ppi_peer *peer,
                         const struct ppi_collective_message *message);
/* Does all that the operation can do now. It runs no callback. */
void ppi_collective_advance(struct ppi_collective *operation);

/* Whether the lane has a large collective that all members have posted. */
static inline bool ppi_collectives_move_data(const pp_port *lane)
{
    return lane->collectives.moving > 0;
}
