/* Making progress on a lane, and sleeping until the lane has work. */
#ifndef PARCELPORT_PROGRESS_H
#define PARCELPORT_PROGRESS_H

#include "port.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Moves data, runs callbacks, and returns the number of events. An event is a callback other than a
 * placer, a parcel that a placer refused, or room for a call that had returned PP_AGAIN.
 * pp_progress never blocks. If another thread is polling the lane, it returns 0 at once. */
PP_API int pp_progress(pp_port *port);

/* Makes progress until there is an event, spinning briefly and then sleeping. Returns PP_OK after
 * an event or a pp_wake, and otherwise PP_ERR_TIMEOUT. An event that another thread handled counts
 * too, even if it happened just before this call. So a loop that tests a condition and then waits
 * misses no event. */
PP_API pp_status pp_wait(pp_port *port, int timeout_ms);

/* Blocks until everything that was sent on this lane before the call has reached its rank. That
 * data then arrives even if this process ends without pp_close. pp_flush does not wait for what
 * other threads send meanwhile.
 *
 * Between hosts, pp_flush takes a round trip. It waits for a rank that is stopped, or that is
 * inside a callback on this lane. It does not wait for a rank that computes, unless credits have
 * run out, or a rendezvous or an access needs that rank. A peer that has connected to this port is
 * lost if it takes nothing for `peer_timeout` meanwhile. */
PP_API pp_status pp_flush(pp_port *port);

/* Sends the lane's open frames, as far as credits allow. It never blocks and runs no callback, so a
 * callback may call it. Returns PP_AGAIN if some data is still waiting. That data leaves later with
 * no further call. */
PP_API pp_status pp_try_flush(pp_port *port);

/* Returns nonzero if no transfer is under way on this lane, in either direction. A scheduler should
 * ask this before it backs off, because pp_progress returns 0 while it only moves bytes. A call
 * that is waiting for its reply does not count as a transfer, nor does a collective that is waiting
 * for a member to post it. */
PP_API int pp_is_idle(const pp_port *port);

/* Ends the lane's current pp_wait, or else its next pp_wait. With `threads=multi`, it does so for
 * every thread. Safe from any thread, and in a signal handler. */
PP_API void pp_wake(pp_port *port);

/* pp_fd returns a descriptor for poll and epoll, or -1 if it cannot make one. The lane owns the
 * descriptor, so do not read it or close it.
 *
 * Sleep on the descriptor only after pp_arm has returned PP_OK. After PP_AGAIN, make progress
 * first. Only one thread at a time may sleep on it. Besides traffic, the descriptor becomes
 * readable for deadlines, for pp_wake, and for other threads' sends and events.
 *
 * In a quick exchange of parcels, pp_arm first waits up to 40 microseconds for the answer. */
PP_API int pp_fd(pp_port *port);
PP_API pp_status pp_arm(pp_port *port);

#ifdef __cplusplus
}
#endif
#endif
