/* Making progress on a lane, and sleeping until there is some to make. */
#ifndef PARCELPORT_PROGRESS_H
#define PARCELPORT_PROGRESS_H

#include "port.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Returns how many events it handled. An event is any callback that ran but a placer, a parcel
 * that a placer refused, or room for a call that had returned PP_AGAIN. Never blocks: if another
 * thread is polling the lane, it returns 0 at once. */
PP_API int pp_progress(pp_port *port);

/* Spins briefly, then sleeps. PP_OK once it handled an event or was woken, else PP_ERR_TIMEOUT.
 * An event that another thread handled counts too, even one from just before the call. So a loop
 * that tests a condition and then waits misses nothing. */
PP_API pp_status pp_wait(pp_port *port, int timeout_ms);

/* Blocks until this lane holds nothing unsent, but for what other threads send meanwhile. What was
 * sent before the call has then reached its rank, and arrives even if this process ends without
 * pp_close. That takes a round trip between hosts, and waits for a rank that is stopped or is in a
 * callback on this lane. It does not wait for a rank that computes, unless credits have run out or
 * a rendezvous or an access needs that rank. */
PP_API pp_status pp_flush(pp_port *port);

/* Sends what waits in the lane's open frames, as far as credits allow. It never blocks and runs no
 * callback, so a callback may use it. PP_AGAIN if something still waits; that leaves by itself. */
PP_API pp_status pp_try_flush(pp_port *port);

/* Nonzero if no transfer is under way on this lane, in either direction. A scheduler asks this
 * before it backs off, because pp_progress returns 0 while it only moves bytes. A call that waits
 * for its reply is no transfer. */
PP_API int pp_is_idle(const pp_port *port);

/* Ends the lane's pp_wait, or else its next one; with `threads=multi`, every thread's. Safe from
 * any thread, and in a signal handler. */
PP_API void pp_wake(pp_port *port);

/* For poll and epoll. Sleep on the descriptor only after pp_arm returned PP_OK; on PP_AGAIN, make
 * progress first. It also becomes readable for deadlines, pp_wake, and other threads' sends and
 * events. One thread at a time sleeps on it. The lane owns it: do not read it or close it.
 * pp_fd returns -1 if it cannot make one. */
PP_API int pp_fd(pp_port *port);
PP_API pp_status pp_arm(pp_port *port);

#ifdef __cplusplus
}
#endif
#endif
