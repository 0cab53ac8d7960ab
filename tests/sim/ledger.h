/* What every rank has sent and handled, kept outside the ranks. */
#ifndef SIM_LEDGER_H
#define SIM_LEDGER_H

#include "tests/sim/network.h"

enum { MOST_RANKS = 6, MOST_NUMBERS = 2048 };
enum fate { NO_CALL, ANSWERED, REFUSED };

/* One parcel. */
struct line {
    uint32_t number;
    uint8_t source, target, round;
    uint8_t fate;
    bool is_unordered;
    bool is_dropped; /* Its placer declines it, which counts as handling it. */
    bool is_void;    /* Its sender has been told that there was no memory for it. */
    bool is_handled;
    bool awaits_reply, has_deadline, is_canceled;
};

void ledger_begin(void);
struct line *ledger_add(int source, int target, int lane, int round);
/* For the last one added, which was never sent. */
void ledger_withdraw(const struct line *line, int lane);
struct line *ledger_find(int source, int target, int lane, uint32_t number);
/* Checks that it is the first time, and that no later parcel came before. */
void ledger_handle(struct line *line, int lane);

/* Among the living, all of that round and those before is handled, and its calls have ended. */
void ledger_check_delivered(int round);
/* Whatever has happened, each of the rank's calls has ended, and no stream to it has a gap. */
void ledger_check_closed(int rank);

#endif
