/* Inspecting a port: its providers, its counters, its settings and its log. */
#ifndef PARCELPORT_INSPECT_H
#define PARCELPORT_INSPECT_H

#include "port.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Names the provider that now carries parcels to `rank`: "self", "shm", "tcp", "verbs" or
 * "ofi:NAME". Returns "none" if no provider reaches the rank any more. Returns NULL before
 * pp_start, and for a number that is neither a rank nor a connected peer's. */
PP_API const char *pp_provider_name(const pp_port *port, int rank);

/* Reads a counter: this rank's total over all lanes since pp_open. Safe from any thread. Later
 * releases may add counters. A message is a parcel or a collective message.
 *
 *   parcels_sent         parcels that pp_send and pp_post accepted, and calls and replies
 *   parcels_handled      parcels that were given to a handler, or refused
 *   letters_sent         collective messages, which the collectives and pp_start send
 *   letter_bytes         bytes of data in collective messages
 *
 *   inline_sent          messages that fitted in one frame
 *   pushed_sent          larger messages that were sent eagerly, without a rendezvous
 *   rendezvous_sent      messages that were sent by rendezvous
 *
 *   frames_sent          frames that carried or announced messages or requests for an access
 *   frame_bytes          bytes in those frames, including headers
 *   frame_capacity       bytes that those frames would have had if each had been full
 *   control_frames_sent  frames that carried only acknowledgements, credits or control messages
 *   credit_stalls        times that frames had to wait for a credit
 *
 *   rma_bytes            bytes moved by rendezvous to or from this rank, and by this rank's puts
 *                        and gets that used RMA or cross-memory attach
 *   copied_bytes         bytes that this rank's accesses moved by a plain copy or atomic, in
 *                        memory that is mapped in this process
 *   stripes              stripes into which this rank cut its puts and gets, and the rendezvous
 *                        transfers that it received
 *   registrations        times that verbs or ofi:NAME registered memory with a device
 *
 *   signals_in_cq_data   signals sent as the remote CQ data of a write
 *   signals_in_frames    signals sent in one frame with all their bytes
 *   signals_following    signals sent in a frame after their bytes
 *
 *   links                links that have come up, whichever end connected
 *   failovers            times that traffic had to move from a broken link to another link
 *
 *   calls_timed_out      this rank's calls that ended with PP_ERR_TIMEOUT
 *   calls_refused        this rank's calls that ended with PP_ERR_REFUSED
 *   peers_connected      peers outside the job that have connected, whichever end called
 *   peers_lost           ranks and connected peers that were lost, but not by this rank's own
 *                        pp_disconnect or pp_close
 *
 * After pp_start, each rail has two more counters. RAIL is the rail's device, such as eth0, or else
 * its provider.
 *
 *   frame_bytes:RAIL     the rail's share of frame_bytes
 *   rma_bytes:RAIL       bytes that the rail moved for this rank's puts and gets, for rendezvous
 *                        transfers to this rank, and in this rank's rendezvous writes */
PP_API pp_status pp_counter(const pp_port *port, const char *name, uint64_t *value);

/* Returns the name of the counter at `index`, counting from 0, or NULL past the last counter. A
 * name keeps its index, and is valid until pp_close. Safe from any thread. */
PP_API const char *pp_counter_name(const pp_port *port, int index);

/* Reads a counter of the traffic with one rank or connected peer, summed over all lanes. Returns
 * PP_ERR_PEER_LOST once a connected peer has gone and its counters with it.
 *
 *   bytes_sent        bytes in frames, including headers, and bytes that moved outside frames in a
 *   bytes_received    rendezvous or in one of this rank's accesses
 *   backlog_bytes     about how much memory the parcels take that wait to reach the peer
 *   calls_pending     this rank's calls that the peer has yet to answer
 *   accesses_pending  this rank's puts, gets and atomics that have yet to finish */
PP_API pp_status pp_peer_counter(const pp_port *port, int peer, const char *name, uint64_t *value);

/* Returns the key of the setting at `index`, counting from 0, or NULL past the last setting. With
 * these keys, a runtime can offer the settings in its own configuration. */
PP_API const char *pp_setting_name(int index);

/* The values of the setting `log`. No line has the level PP_LOG_OFF. */
typedef enum pp_log_level {
    PP_LOG_OFF,
    PP_LOG_ERROR,
    PP_LOG_WARN,
    PP_LOG_INFO,
    PP_LOG_DEBUG
} pp_log_level;

/* Receives one line of the log. `line` has no prefix and no newline, and is valid until the handler
 * returns. `rank` is this process's rank, or -1 until the rank is known.
 *
 * The handler runs on any thread that is inside a call on the port, on progress threads, and on the
 * thread that makes connections. So it may run on several threads at once. The handler must not
 * call the library, because the library holds locks meanwhile. */
typedef void (*pp_log_handler)(pp_log_level level, int rank, const char *line, void *user);

/* Like pp_open, but the port writes nothing to stderr. From inside this call until pp_close
 * returns, `handler` gets each line that the setting `log` selects. It gets the lines of `stats`
 * with the level PP_LOG_INFO. With a NULL handler, this is the same as pp_open. */
PP_API pp_status pp_open_with_log(const char *settings, pp_log_handler handler, void *user,
                                  pp_port **port);

#ifdef __cplusplus
}
#endif
#endif
