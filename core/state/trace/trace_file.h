/* A rank's file in the folder that `trace` names. The file is valid JSON after every write, so that
 * a rank that is killed leaves one that opens.
 *
 * It has one event a line. tools/pprun/trace/merge.c reads it, and relies on this much:
 *
 *   {"traceEvents":[
 *   {"ph":"M","pid":RANK,"name":"process_name","args":{"ranks":N,"wall_clock":"NS","host":"H",...
 *   ,{"ph":"B","pid":RANK,"tid":THREAD,"ts":MICROSECONDS.NNN,...
 *   ,{"ph":"s","pid":RANK,"tid":THREAD,"ts":MICROSECONDS.NNN,"id":"0xFLOW",...
 *   ],"displayTimeUnit":"ns"}
 *
 * `wall_clock` is what the time since 1970 is ahead of the events' clock. */
#pragma once

#include "base/log.h"

#define PPI_TRACE_OPENING "{\"traceEvents\":[\n"
#define PPI_TRACE_ENDING "],\"displayTimeUnit\":\"ns\"}\n"

struct ppi_trace_file;

/* The rank that writes the file. */
struct ppi_trace_origin {
    int rank, size;
    const char *host;
    int64_t wall_clock;
};

/* Makes the folder, and checks that files can be made there. `folder` is the setting's value, and
 * `*file` is left alone if the setting is unset or off. `folder` and `log` must outlive the
 * file. */
pp_status ppi_trace_file_prepare(const char *folder, const struct ppi_log *log,
                                 struct ppi_trace_file **file);

/* The next three functions are safe from any thread. Their first failure logs a warning, and ends
 * the trace. */
void ppi_trace_file_create(struct ppi_trace_file *file, const struct ppi_trace_origin *origin);
void ppi_trace_file_abandon(struct ppi_trace_file *file, int error);
/* `lines` holds whole lines, and has room after them for PPI_TRACE_ENDING. */
void ppi_trace_file_append(struct ppi_trace_file *file, char *lines, size_t size);

/* Accepts NULL. */
void ppi_trace_file_free(struct ppi_trace_file *file);
