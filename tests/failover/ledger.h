/* Mixed traffic from each rank to the next, and a ledger that shows each operation to take effect
 * once. A buffer is poisoned as soon as it is handed back, and must stay so until its next use.
 * It uses the public API alone, so it runs on real rails and in the simulator. */
#pragma once

#include <parcelport.h>

enum traffic {
    BURST = 1 << 0,
    RENDEZVOUS = 1 << 1,
    CALL = 1 << 2,
    PUT = 1 << 3,
    GET = 1 << 4,
    SIGNAL = 1 << 5,      /* With many bytes. */
    BARE_SIGNAL = 1 << 6, /* With none, and no `done`. */
    ATOMIC = 1 << 7,
    ALL_TRAFFIC = (1 << 8) - 1,
};

/* Before pp_start. Each large transfer has `size` bytes. */
struct ledger *ledger_open(pp_port *port, size_t size);
/* After it. Collective. */
void ledger_join(struct ledger *ledger);

/* Begins one of each kind in the mask, and waits for those that are answered. */
void ledger_round(struct ledger *ledger, unsigned traffic);
/* How many parcels and signals this rank has sent, and has taken. */
uint64_t ledger_sent(const struct ledger *ledger);
uint64_t ledger_taken(const struct ledger *ledger);

/* Compares the two ends' books, and frees the ledger. Collective. */
void ledger_close(struct ledger *ledger);

/* The program supplies this. */
_Noreturn void ledger_fail(const char *what, const char *why);
