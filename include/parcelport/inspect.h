/* Seeing what a port does. */
#ifndef PARCELPORT_INSPECT_H
#define PARCELPORT_INSPECT_H

#include "port.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What carries parcels to that rank: "self", "shm", "tcp", "verbs" or "ofi:NAME".
 * NULL before pp_start, and for a rank outside the job. */
PP_API const char *pp_provider_name(const pp_port *port, int rank);

/* This rank's total over all lanes since pp_open. Safe from any thread.
 *
 *   parcels_sent         accepted by pp_send and pp_post; calls and replies count too
 *   parcels_handled      given to a handler, or refused
 *   frames_sent          that carried or announced parcels, the library's own included
 *   control_frames_sent  that carried only acknowledgements, credits or rendezvous steps
 *   pushed_sent          parcels too large for a frame, sent without a rendezvous
 *   rendezvous_sent      parcels sent by rendezvous, the library's own included
 *   rma_bytes            moved by rendezvous, to this rank or from it, and by its puts and gets
 *                        that went by RMA or cross-memory attach
 *   copied_bytes         that its accesses moved by a plain copy or atomic, in memory mapped here
 *   signals_in_cq_data   sent as the remote CQ data of a write
 *   signals_in_frames    sent in one frame with all their bytes
 *   signals_following    sent in a frame after their bytes
 *   letters_sent         messages that collectives sent, pp_start included
 *   letter_bytes         the data in those
 *   rma_bytes:DEVICE     moved in stripes on one device, such as eth0, if this rank uses it
 *   stripes              that this rank cut transfers into: those that it receives by rendezvous,
 *                        and its own puts and gets
 *   links                that have come up, whichever end made them
 *   credit_stalls        times that frames had to wait for a credit
 *   failovers            times that traffic had to move from a broken link to another */
PP_API pp_status pp_counter(const pp_port *port, const char *name, uint64_t *value);

#ifdef __cplusplus
}
#endif
#endif
