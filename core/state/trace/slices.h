/* A lane's part of a trace: named slices of a thread's time, and the flows between slices. Events
 * are buffered as the lines of trace_file.h, and are written with the first event that comes a
 * millisecond after the last write. Any thread may add events. */
#pragma once

#include "core/state/job.h"
#include "core/state/trace/trace_file.h"

struct ppi_slices {
    pthread_mutex_t lock;
    struct ppi_trace_file *file;
    int rank, lane;
    uint64_t written_at;
    char *lines, *end;
};

struct ppi_slice {
    const char *category;
    const char *prefix, *name; /* Only the name is escaped. */
    uint64_t time;

    /* The rest is for a slice that sends or receives a parcel, or that has a failed status. */
    uint64_t flow; /* The flow id, or 0 for none. */
    bool sends;
    int peer;
    uint64_t bytes;
    pp_status status;
};

/* Returns false if memory has run out. */
bool ppi_slices_open(struct ppi_slices *slices, const pp_port *lane, int rank);
void ppi_slices_close(struct ppi_slices *slices);

/* The slices of each thread must nest. */
void ppi_slice_begin(struct ppi_slices *slices, const struct ppi_slice *slice);
void ppi_slice_end(struct ppi_slices *slices, uint64_t time);

/* Writes the buffered events to the file. */
void ppi_slices_write(struct ppi_slices *slices);
