/* What every rank has sent and handled, kept outside the ranks. */
#pragma once

#include "tests/sim/network.h"

enum { MAX_RANKS = 6, MAX_NUMBERS = 2048 };
enum outcome { NO_CALL, ANSWERED, REFUSED };

/* The record of one parcel. */
struct entry {
    uint32_t number;
    uint8_t source, target, round;
    uint8_t outcome;
    bool is_unordered;
    bool is_dropped;    /* Its placer declines it, which counts as handling it. */
    bool lacked_memory; /* Its sender has been told that there was no memory for it. */
    bool is_handled;
    bool awaits_reply, has_deadline, is_canceled;
};

void ledger_begin(void);
struct entry *ledger_add(int source, int target, int lane, int round);
/* Removes the latest entry, whose parcel was never sent. */
void ledger_withdraw(const struct entry *entry, int lane);
struct entry *ledger_find(int source, int target, int lane, uint32_t number);
/* Checks that the parcel is handled for the first time, and that no later parcel overtook it. */
void ledger_handle(struct entry *entry, int lane);

/* Checks that all parcels between living ranks, up to this round, are handled, and that their calls
 * have ended. */
void ledger_check_delivered(int round);
/* Checks what holds after any fault: each of the rank's calls has ended, and no stream to the rank
 * has a gap. */
void ledger_check_closed(int rank);
