/* After --timeout: what each rank of this host is doing. Nothing is asked of the ranks. They know
 * the deadline, and those that are in the library then speak by themselves: see notice.h. */
#ifndef PPRUN_ROLL_CALL_H
#define PPRUN_ROLL_CALL_H

#include "notice.h"
#include "poller.h"
#include "protocol.h"

struct roll_call {
    const struct host *host;
    struct sink up;
    struct answer *answers;    /* By local rank. */
    uint64_t earliest, latest; /* For its end. Both 0 unless it is under way. */
    bool is_over;
};

void roll_call_init(struct roll_call *call, const struct host *host, struct sink up);
void roll_call_free(struct roll_call *call);

/* `pid` is 0 once the rank has ended. */
void roll_call_note_process(struct roll_call *call, uint32_t local_rank, pid_t pid);
void roll_call_take(struct roll_call *call, const struct notice *notice);

void roll_call_begin(struct roll_call *call);
void roll_call_watch(const struct roll_call *call, struct poller *poller);
/* After each wait. Sends the notes and ROLL_CALLED, once they are due or all ranks are done. */
void roll_call_advance(struct roll_call *call, bool ranks_are_done);

#endif
