/* A rank's stdout or stderr, read by its daemon and sent on in whole lines. */
#ifndef PPRUN_RANK_OUTPUT_H
#define PPRUN_RANK_OUTPUT_H

#include "tools/pprun/tree/protocol.h"
#include "tools/pprun/util/buffer.h"
#include "tools/pprun/util/poller.h"

struct stream {
    int fd;
    uint32_t rank, number; /* STDOUT_FILENO or STDERR_FILENO. */
    struct sink up;
    bool prompts; /* An unfinished line is sent after a moment: someone may be waiting for it. */
    struct buffer unfinished;
    uint64_t prompt_at;
};

/* Sets `fd`, and returns the rank's end, or -1 with errno set. On a terminal, stdio writes each
 * line as it is printed; into a pipe, it waits for 4 KiB. */
int stream_open(struct stream *stream, bool terminal);
void stream_watch(struct stream *stream, struct poller *poller);
/* Takes what is waiting, whatever the credit. */
void stream_drain(struct stream *stream);
/* Sends the last line, finished or not. */
void stream_close(struct stream *stream);

#endif
