/* The report on what each rank of this host is doing when --timeout expires. The daemon sends the
 * ranks no request. They know the deadline, and those that are inside the library at that time
 * send notifications by themselves. */
#pragma once

#include "tools/pprun/daemon/notification.h"
#include "tools/pprun/job/hosts.h"
#include "tools/pprun/tree/protocol.h"
#include "tools/pprun/util/poller.h"

struct timeout_report {
    const struct host *host;
    struct sink up;
    struct rank_status *statuses; /* By local rank. NULL until a rank has started. */
    /* The report is sent between these two times. Both are 0 unless it has been requested. */
    uint64_t earliest, latest;
    bool is_sent;
};

void timeout_report_init(struct timeout_report *report, const struct host *host, struct sink up);
void timeout_report_free(struct timeout_report *report);

/* `pid` is 0 once the rank has ended. */
void timeout_report_set_process(struct timeout_report *report, uint32_t local_rank, pid_t pid);
void timeout_report_update(struct timeout_report *report, const struct notification *notification);

/* Handles REPORT_REQUEST. */
void timeout_report_begin(struct timeout_report *report);
void timeout_report_watch(const struct timeout_report *report, struct poller *poller);
/* Call it after each poller_wait. It sends the report and REPORT_DONE once they are due, or once
 * all ranks are done. */
void timeout_report_advance(struct timeout_report *report, bool ranks_are_done);
