/* Services: peers outside the job, which connect and leave while it runs.
 *
 * A connected peer is a process that this port has connected to, or that has connected to this
 * port. It gets a number from pp_size on, which is local to this port and is never used again. That
 * number works wherever a rank does: in parcels, calls, accesses, groups, pp_provider_name and
 * pp_on_peer_lost.
 *
 * The two ends agree on actions by name. What one end sends on lane k arrives on lane k modulo the
 * other end's count of lanes.
 *
 * A connected peer takes no part in the job's collectives, pp_quiesce or pp_close. Its loss fails
 * none of them, and its pp_abort ends only its own job. pp_close delivers what was sent to a
 * connected peer, within `peer_timeout`, and disconnects.
 *
 * Both ends prove the setting `service_secret`, which defaults to the user's secret file. A
 * connected peer never learns the job's secret. */
#ifndef PARCELPORT_SERVICE_H
#define PARCELPORT_SERVICE_H

#include "parcel.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef void (*pp_connect_handler)(pp_port *port, int peer, void *user);

/* Lets other processes connect to this rank. Call it once, after pp_start, in a job of any size.
 *
 * `where` is "host:port" for one address, ":port" for all addresses, or NULL for all addresses and
 * any port within `port_range`. The port 0 also stands for any. `on_connect` may be NULL. It runs
 * on lane 0, before any of that peer's parcels is handled. */
PP_API pp_status pp_listen(pp_port *port, const char *where, pp_connect_handler on_connect,
                           void *user);

/* Returns printable text for pp_connect, which is valid until pp_close. Returns NULL before
 * pp_listen. */
PP_API const char *pp_address(const pp_port *port);

/* Connects to a port that listens, and never blocks. `address` is from pp_address, or is
 * "host:port". The library keeps trying until the timeout, so the listener may come up later.
 *
 * `done` runs on this lane, before any of the peer's parcels is handled. It gets one of these:
 *
 *   PP_OK            `*peer` is the peer's number.
 *   PP_ERR_TIMEOUT   No listener answered within `timeout_ms`.
 *   PP_ERR_REFUSED   The listener has another secret or wire version, has reached its `max_peers`,
 *                    has no descriptor left, or shares no provider with this port.
 *   PP_ERR_LIMIT     This port has reached its own `max_peers`, or has no descriptor left.
 *   PP_ERR_CANCELED  pp_close ended the attempt. */
PP_API pp_status pp_connect(pp_port *port, const char *address, int timeout_ms, int *peer,
                            pp_done done);

/* Parts from a connected peer or from another rank, and never blocks. The library delivers what was
 * sent to the peer until the timeout, and then cuts the peer off. With a timeout of 0 it does so at
 * once. What is still pending then, such as a call with no reply yet, ends with PP_ERR_PEER_LOST.
 *
 * `done` gets PP_OK, and from then on the peer touches no memory of this process. That needs no
 * help from the peer, so it works on a peer that hangs. The other end's loss handler runs, and this
 * end's does not. The peer may have been lost or disconnected already.
 *
 * If the peer is a rank, every other rank hears that it is lost. A rank on this host that was
 * stopped in the middle of a copy to or from this process holds `done` up until it goes on or ends.
 */
PP_API pp_status pp_disconnect(pp_port *port, int peer, int timeout_ms, pp_done done);

#ifdef __cplusplus
}
#endif

#endif
