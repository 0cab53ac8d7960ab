/* What background progress keeps in a lane. */
#ifndef PPI_BACKGROUND_RECORDS_H
#define PPI_BACKGROUND_RECORDS_H

#include <stdatomic.h>

#include "base/list.h"
#include "base/log.h"

struct ppi_background {
    bool postpones; /* A pass is under way in which no callback may run. */

    /* background.c. All but the first are under the lane's lock. */
    atomic_uint requests;
    uint64_t passes_seen, parcels_seen; /* The lane's counts at the last check. */
    uint64_t parked_at, rests_until;
    bool watches_rails;
    bool may_cancel_alarm; /* The alarm is set, and the thread has made no check since. */

    /* postponed.c */
    struct ppi_list input, peers;
    struct ppi_errand *errands, *last_errand;
    int events;
    struct ppi_log_lines log_lines;
};

#endif
