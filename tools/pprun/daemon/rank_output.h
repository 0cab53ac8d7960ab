/* A rank's stdout or stderr, which its daemon reads and forwards in whole lines. */
#pragma once

#include "tools/pprun/tree/protocol.h"
#include "tools/pprun/util/buffer.h"
#include "tools/pprun/util/poller.h"

struct rank_output {
    int fd;
    uint32_t rank;
    uint32_t number; /* STDOUT_FILENO or STDERR_FILENO. */
    struct sink up;
    bool prompts; /* An unfinished line may be a prompt, and is sent at `prompt_at`. */
    struct buffer unfinished;
    uint64_t prompt_at;
};

/* Opens a pipe, or a pseudo-terminal if `terminal` is set. Returns the rank's end, or -1 with errno
 * set. stdio writes each line to a terminal at once, but collects 4 KiB before it writes to a pipe.
 */
int rank_output_open(struct rank_output *output, bool terminal);
void rank_output_watch(struct rank_output *output, struct poller *poller);
/* Forwards what the rank has written so far, even without credit. */
void rank_output_drain(struct rank_output *output);
/* Sends the last line, finished or not. */
void rank_output_close(struct rank_output *output);
