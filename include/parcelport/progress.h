/* Making progress on a lane, and sleeping until there is some to make. */
#ifndef PARCELPORT_PROGRESS_H
#define PARCELPORT_PROGRESS_H

#include "port.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Returns how many events it handled. An event is a handler or a `done` that ran, a parcel that a
 * placer refused, or room for a pp_post that had returned PP_AGAIN. Never blocks. */
PP_API int pp_progress(pp_port *port);

/* Spins briefly, then sleeps. PP_OK once it handled an event or was woken, else PP_ERR_TIMEOUT. */
PP_API pp_status pp_wait(pp_port *port, int timeout_ms);

/* Blocks until this lane holds nothing unsent. */
PP_API pp_status pp_flush(pp_port *port);

/* Ends the lane's pp_wait, or else its next one. Safe from any thread, and in a signal handler. */
PP_API void pp_wake(pp_port *port);

/* For poll and epoll. Sleep on the descriptor only after pp_arm returned PP_OK; on PP_AGAIN, make
 * progress first. It also becomes readable for the library's timers and for pp_wake. The lane owns
 * it: do not read it or close it. */
PP_API int pp_fd(pp_port *port);
PP_API pp_status pp_arm(pp_port *port);

#ifdef __cplusplus
}
#endif
#endif
