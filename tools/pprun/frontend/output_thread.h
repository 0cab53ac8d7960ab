/* Writes the job's output from a thread of its own. A pager or a stopped terminal can block that
 * thread for hours, while the head goes on with signals, timeouts and heartbeats. */
#ifndef PPRUN_OUTPUT_THREAD_H
#define PPRUN_OUTPUT_THREAD_H

#include "tools/pprun/tree/channel.h"

enum { PRINTER_DESCRIPTORS = 4 };

/* Send OUTPUT and NOTE on `channel`, and then DONE. It answers with CREDIT as it prints, and closes
 * the channel after DONE. If it cannot write, it sends ABORTED, and drops the rest of that stream.
 */
struct printer *printer_open(struct channel *channel, bool label);
void printer_start(struct printer *printer);
/* Once it has closed the channel. Frees it. */
void printer_join(struct printer *printer);

#endif
