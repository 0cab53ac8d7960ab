/* After --timeout: what each rank of this host is doing. Nothing is asked of the ranks. They know
 * the deadline, and those that are in the library then speak by themselves: see notice.h. */
#ifndef PPRUN_TIMEOUT_REPORT_H
#define PPRUN_TIMEOUT_REPORT_H

#include "tools/pprun/daemon/notification.h"
#include "tools/pprun/tree/protocol.h"
#include "tools/pprun/util/poller.h"

struct timeout_report {
    const struct host *host;
    struct sink up;
    struct answer *answers;    /* By local rank. */
    uint64_t earliest, latest; /* For its end. Both 0 unless it is under way. */
    bool is_over;
};

void timeout_report_init(struct timeout_report *report, const struct host *host, struct sink up);
void timeout_report_free(struct timeout_report *report);

/* `pid` is 0 once the rank has ended. */
void timeout_report_set_process(struct timeout_report *report, uint32_t local_rank, pid_t pid);
void timeout_report_update(struct timeout_report *report, const struct notification *notification);

void timeout_report_begin(struct timeout_report *report);
void timeout_report_watch(const struct timeout_report *report, struct poller *poller);
/* After each wait. Sends the notes and ROLL_CALLED, once they are due or all ranks are done. */
void timeout_report_advance(struct timeout_report *report, bool ranks_are_done);

#endif
