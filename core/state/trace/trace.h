/*
 * Tracing, for the setting `trace`: records what a lane sends, handles and waits for.
 *
 * The fast paths do not test for tracing. A traced lane's handlers are wrapped, and its
 * `action_count` is 0, which sends every parcel down the slow path. The functions that take a lane
 * or a peer require that the lane's `trace` is not NULL.
 */
#pragma once

#include "core/state/peer.h"
#include "core/state/trace/slices.h"

/* Starts tracing a job that has a `trace_file`. It is called before ppi_job_start. */
pp_status ppi_trace_begin(struct ppi_job *job, const struct ppi_trace_origin *origin);
/* Both accept an untraced job. ppi_trace_write flushes all buffered events, from any thread. */
void ppi_trace_write(struct ppi_job *job);
void ppi_trace_free(struct ppi_job *job);

/* The stream of all announced parcels, in place of an action. */
enum { PPI_ANNOUNCED_STREAM = PPI_OWN_ACTIONS + PPI_MAX_ACTIONS };

/* The flow id of the next parcel that is sent to or received from the peer in an action's stream.
 */
uint64_t ppi_trace_next_flow(const struct ppi_peer *peer, bool sends, pp_action action);
/* The flow id of a call, or of its answer. */
uint64_t ppi_trace_call_flow(const struct ppi_peer *peer, bool sends, bool is_answer,
                             pp_call_id call);
/* The size of a parcel's body and chunks together. */
uint64_t ppi_payload_size(const pp_parcel *parcel);

/* Begins a slice, which ppi_trace_end ends. A slice with no time begins now. */
void ppi_trace_slice(pp_port *lane, struct ppi_slice slice);
void ppi_trace_end(pp_port *lane);
