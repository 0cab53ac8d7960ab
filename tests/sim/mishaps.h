/* A job's ranks from open to close, and what befalls them: in some seeds deaths, and in others
 * failed allocations. It knows which errors those can explain.
 *
 * A dead rank is cut off from all others at once. It then runs on alone, as a rank that has lost
 * everyone, so that its own operations are checked too. */
#ifndef SIM_MISHAPS_H
#define SIM_MISHAPS_H

#include "tests/sim/network.h"

enum { ANY_RANK = -1 };

/* Shapes the network too. */
void mishaps_begin(struct network *network, int size);
/* A fiber that is spawned next belongs to that rank. */
pp_port *mishaps_open(int number, const char *settings);
/* `prepared` is how registering went. False if the rank has failed, and is closed. */
bool mishaps_start(int number, pp_status prepared);
/* Checks that nothing is left. Returns whether all between the living must have been delivered. */
bool mishaps_close(int number);

bool mishaps_is_dead(int rank);
bool mishaps_has_lacked_memory(int rank);
/* Whether a rank has given up on another that is alive, which a lack of memory can cause. */
bool mishaps_have_split_the_job(void);

/* Whether something of `rank`'s that needed `other` succeeded. A failure with no excuse fails the
 * run. */
#define succeeded(rank, other, call) mishaps_judge(rank, other, call, #call)
bool mishaps_judge(int rank, int other, pp_status status, const char *call);
/* Whether the rank has been told that the other is lost. Nothing that needs it may then begin. */
bool mishaps_has_heard(int rank, int other);

void mishaps_check_coverage(void);

#endif
