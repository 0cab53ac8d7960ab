/* Writes the job's output from a thread of its own. A pager or a stopped terminal can block that
 * thread for hours, while the front end goes on with signals, timeouts and heartbeats. */
#pragma once

#include "tools/pprun/tree/channel.h"

enum { OUTPUT_THREAD_DESCRIPTORS = 4 };

/* Opens `channel`, on which the front end sends OUTPUT and DIAGNOSTIC messages and at last DONE.
 * The thread answers with CREDIT as it writes, and closes the channel after DONE. If a write fails,
 * the thread sends ABORTED and drops all further output for that descriptor. */
struct output_thread *output_thread_open(struct channel *channel, bool label);
void output_thread_start(struct output_thread *output);
/* Call it once the thread has closed the channel. It frees `output`. */
void output_thread_join(struct output_thread *output);
