/* The setting `trace`: what a lane sends, handles and waits for.
 *
 * The fast paths know nothing of it. A traced lane's handlers are wrapped, and its `action_count`
 * is 0, which sends every parcel the slow way. The rest is for a lane whose `trace` is not NULL. */
#ifndef PPI_TRACE_H
#define PPI_TRACE_H

#include "core/calls/pending.h"
#include "core/parcels/inbox/arrival.h"
#include "core/parcels/payload.h"
#include "core/state/trace/trace_file.h"

/* For a job that has a trace_file, before ppi_job_start. */
pp_status ppi_trace_begin(struct ppi_job *job, const struct ppi_trace_origin *origin);
/* These two are for any job. The first puts all that is held in the file, from any thread. */
void ppi_trace_write(struct ppi_job *job);
void ppi_trace_free(struct ppi_job *job);

/* The parcel took its place in the order, since the time `began`, in a record or announced. */
void ppi_trace_sent(struct ppi_peer *peer, const struct ppi_outgoing *parcel, bool is_announced,
                    uint64_t began);
/* For each announced parcel, in the order of the announcements. */
void ppi_trace_announced(struct ppi_arrival *arrival);
/* It has failed, and its handler does not run. */
void ppi_trace_dropped(const struct ppi_arrival *arrival);
void ppi_trace_refusal(struct ppi_peer *peer, pp_call_id call, pp_status status);

/* Each begins a slice that ppi_trace_end ends. The first is for an `on_reply` with no reply. */
void ppi_trace_failed_call(const struct ppi_call *call, pp_status status);
void ppi_trace_wait(pp_port *lane, const char *caller);
void ppi_trace_end(pp_port *lane);

#endif
