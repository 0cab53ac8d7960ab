/* Fault injection: runs a job's ranks from open to close, with deaths in some seeds and failed
 * allocations in others, and judges which errors those faults explain.
 *
 * A dead rank is cut off from all other ranks at once. It then runs on alone, as a rank that has
 * lost all its peers, so that its own operations are checked too. */
#pragma once

#include "tests/sim/network.h"

enum { ANY_RANK = -1 };

/* Chooses the faults of the ranks and of the network, from the seed. */
void faults_begin(struct network *network, int size);
/* Opens a rank. The next fiber to be spawned is charged to that rank's account. */
pp_port *faults_open(int number, const char *settings);
/* `prepared` is the result of registering the actions. Returns false if the rank has failed, and is
 * closed. */
bool faults_start(int number, pp_status prepared);
/* Closes a rank and checks for leaks. Returns whether every parcel between living ranks must have
 * been delivered. */
bool faults_close(int number);

/* Kills a rank now, beside the deaths that the seed has chosen. */
void faults_kill(int rank);
/* Splits the network for good, at random. Each rank later hears that those beyond are lost. */
void faults_partition(void);

bool faults_is_dead(int rank);
bool faults_has_lacked_memory(int rank);
/* Whether a rank has given up on another that is alive, which a lack of memory can cause. */
bool faults_have_split_the_job(void);

/* Whether a call of `rank` that needed `other` succeeded. A failure that no fault explains fails
 * the run. */
#define succeeded(rank, other, call) faults_judge(rank, other, call, #call)
bool faults_judge(int rank, int other, pp_status status, const char *call);
/* Whether the rank has been told that `other` is lost. No operation that needs `other` may succeed
 * after that. */
bool faults_has_heard(int rank, int other);

void faults_check_coverage(void);
