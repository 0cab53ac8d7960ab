/*
 * Turns sends, handlers and waits into slices, and gives both ends of a flow the same id.
 *
 * No flow id is sent. A call and its answer are identified by the call's id. Any other parcel is
 * identified by its position in a stream that both ends can count: either all announced parcels,
 * which are counted as they arrive, or one action's small parcels, which are handled in order. A
 * retransmitted duplicate is dropped before it is counted.
 */
#include "core/state/trace/trace.h"

#include <errno.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/table.h"

/* A timer writes out the last slices before a pause, since no later slice does. */
#define WRITE_INTERVAL (50 * PPI_MILLISECOND)

struct ppi_trace {
    struct ppi_slices slices;
    struct ppi_timer timer;
    /* Tables of struct stream. Only the thread in a progress round uses `received`. */
    struct ppi_table sent, received;
};

/* ---- Flows ---- */

/* Stream numbers that stand in place of an action. */
enum { CALLS = PPI_ANNOUNCED_STREAM + 1, ANSWERS };

struct stream {
    struct ppi_entry entry;
    uint64_t last_flow;
};

static uint64_t seed_of(const struct ppi_peer *peer, bool sends, pp_action action)
{
    const struct ppi_job *job = peer->lane->job;
    const uint64_t source = (uint64_t)(sends ? job->rank : peer->rank);
    const uint64_t target = (uint64_t)(sends ? peer->rank : job->rank);
    uint64_t hash = ppi_mix(0, source << 40 | target << 16 | (uint64_t)peer->lane->index);
    if (action < PPI_OWN_ACTIONS || action >= PPI_ANNOUNCED_STREAM)
        return ppi_mix(hash, (uint64_t)(action + 1) << 8);
    /* The program's actions have other ids at the other end, so hash the name. */
    for (const char *at = job->actions.by_id[action]->name; *at; at++)
        hash = ppi_mix(hash, (unsigned char)*at);
    return hash;
}

uint64_t ppi_trace_next_flow(const struct ppi_peer *peer, bool sends, pp_action action)
{
    struct ppi_trace *trace = peer->lane->trace;
    struct ppi_table *streams = sends ? &trace->sent : &trace->received;
    /* ppi_mix is a bijection, so no two streams have the same key. */
    const uint64_t key = ppi_mix(0, (uint64_t)peer->rank << 32 | action);
    struct stream *stream = ppi_table_find(streams, key);
    if (stream)
        return ++stream->last_flow;
    stream = ppi_table_add_new(streams, key, sizeof *stream);
    if (stream)
        return stream->last_flow = seed_of(peer, sends, action);
    /* With one parcel uncounted, each later flow would point at the wrong parcel. */
    ppi_trace_file_abandon(trace->slices.file, ENOMEM);
    return 0;
}

uint64_t ppi_trace_call_flow(const struct ppi_peer *peer, bool sends, bool is_answer,
                             pp_call_id call)
{
    return ppi_mix(seed_of(peer, sends, is_answer ? ANSWERS : CALLS), call);
}

/* ---- Slices ---- */

void ppi_trace_slice(pp_port *lane, struct ppi_slice slice)
{
    slice.time = slice.time ? slice.time : ppi_now(lane);
    ppi_slice_begin(&lane->trace->slices, &slice);
}

void ppi_trace_end(pp_port *lane)
{
    ppi_slice_end(&lane->trace->slices, ppi_now(lane));
}

uint64_t ppi_payload_size(const pp_parcel *parcel)
{
    uint64_t bytes = parcel->size;
    for (size_t i = 0; i < parcel->chunk_count; i++)
        bytes += parcel->chunks[i].size;
    return bytes;
}

/* ---- Life cycle ---- */

static void write_periodically(pp_port *lane, struct ppi_timer *timer)
{
    ppi_slices_write(&lane->trace->slices);
    ppi_timer_set(&lane->timers, timer, ppi_now(lane) + WRITE_INTERVAL);
}

pp_status ppi_trace_begin(struct ppi_job *job, const struct ppi_trace_origin *origin)
{
    for (int i = 0; i < job->lane_count; i++) {
        pp_port *lane = job->lanes[i];
        struct ppi_trace *trace = calloc(1, sizeof *trace);
        if (!trace || !ppi_slices_open(&trace->slices, lane, origin->rank)) {
            free(trace);
            return ppi_out_of_memory("the trace");
        }
        lane->trace = trace;
        ppi_timer_init(&trace->timer, write_periodically);
        write_periodically(lane, &trace->timer);
    }
    ppi_trace_file_create(job->trace_file, origin);
    return PP_OK;
}

void ppi_trace_write(struct ppi_job *job)
{
    for (int i = 0; i < job->lane_count; i++)
        if (job->lanes[i]->trace)
            ppi_slices_write(&job->lanes[i]->trace->slices);
}

void ppi_trace_free(struct ppi_job *job)
{
    for (int i = 0; i < job->lane_count; i++) {
        struct ppi_trace *trace = job->lanes[i]->trace;
        if (!trace)
            continue;
        ppi_timer_cancel(&job->lanes[i]->timers, &trace->timer);
        ppi_slices_close(&trace->slices);
        ppi_table_free(&trace->sent);
        ppi_table_free(&trace->received);
        free(trace);
    }
    ppi_trace_file_free(job->trace_file);
}
