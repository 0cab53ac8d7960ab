/* Seeing what a port does: its providers, its counters and its log. */
#ifndef PARCELPORT_INSPECT_H
#define PARCELPORT_INSPECT_H

#include "port.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What carries parcels to that rank: "self", "shm", "tcp", "verbs" or "ofi:NAME", or "none" if
 * nothing reaches it any more. NULL before pp_start, and for a rank outside the job. */
PP_API const char *pp_provider_name(const pp_port *port, int rank);

/* This rank's total over all lanes since pp_open. Safe from any thread. More may be added.
 *
 *   parcels_sent         accepted by pp_send and pp_post; calls and replies count too
 *   parcels_handled      given to a handler, or refused
 *   letters_sent         the library's own parcels, which collectives and pp_start send
 *   letter_bytes         the data in those
 *
 *   inline_sent          parcels and letters that went whole in a frame
 *   pushed_sent          those too large for one, sent without a rendezvous
 *   rendezvous_sent      those sent by rendezvous
 *
 *   frames_sent          that carried or announced parcels, letters or requests for an access
 *   frame_bytes          in those, with their headers
 *   frame_capacity       the bytes that those would have had, had each been full
 *   control_frames_sent  that carried only acknowledgements, credits or steps of a protocol
 *   credit_stalls        times that frames had to wait for a credit
 *
 *   rma_bytes            moved by rendezvous, to this rank or from it, and by its puts and gets
 *                        that went by RMA or cross-memory attach
 *   copied_bytes         that its accesses moved by a plain copy or atomic, in memory mapped here
 *   stripes              that this rank cut transfers into: those that it receives by rendezvous,
 *                        and its own puts and gets
 *
 *   signals_in_cq_data   sent as the remote CQ data of a write
 *   signals_in_frames    sent in one frame with all their bytes
 *   signals_following    sent in a frame after their bytes
 *
 *   links                that have come up, whichever end made them
 *   failovers            times that traffic had to move from a broken link to another
 *
 * From pp_start on, each rail has two more. RAIL is its device, such as eth0, or else its provider.
 *
 *   frame_bytes:RAIL     its share of frame_bytes
 *   rma_bytes:RAIL       that it moved for this rank's puts and gets, for the rendezvous that this
 *                        rank received, and in the writes of those that it sent */
PP_API pp_status pp_counter(const pp_port *port, const char *name, uint64_t *value);

/* The counters' names, by an index from 0, and NULL past the last. A name is valid until pp_close,
 * and keeps its index. Safe from any thread. */
PP_API const char *pp_counter_name(const pp_port *port, int index);

/* The values of the setting `log`. No line has the level PP_LOG_OFF. */
typedef enum pp_log_level {
    PP_LOG_OFF,
    PP_LOG_ERROR,
    PP_LOG_WARN,
    PP_LOG_INFO,
    PP_LOG_DEBUG
} pp_log_level;

/* `line` has no prefix and no newline, and lives until the handler returns. `rank` is this
 * process's, or -1 until that is known. It runs on any thread that is inside a call on the port,
 * and on progress threads, so on several at once if the port has several. The library holds locks
 * meanwhile: the handler must not call it. */
typedef void (*pp_log_handler)(pp_log_level level, int rank, const char *line, void *user);

/* pp_open, for a port that writes nothing to stderr. From inside this call until pp_close returns,
 * the handler gets each line that the setting `log` lets through, and those of `stats` as
 * PP_LOG_INFO. With a NULL handler it is pp_open. */
PP_API pp_status pp_open_with_log(const char *settings, pp_log_handler handler, void *user,
                                  pp_port **port);

#ifdef __cplusplus
}
#endif
#endif
