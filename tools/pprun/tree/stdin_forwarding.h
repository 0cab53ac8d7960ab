/* Both ends of the way from pprun's stdin to rank 0's. One piece is under way at a time. */
#ifndef PPRUN_STDIN_FORWARDING_H
#define PPRUN_STDIN_FORWARDING_H

#include "tools/pprun/tree/protocol.h"
#include "tools/pprun/util/buffer.h"
#include "tools/pprun/util/poller.h"

/* In the head. */
struct input_reader {
    struct sink down;
    bool wanted; /* Set it at each INPUT_WANTED. Before the first, stdin may be ssh's. */
};

void input_reader_watch(struct input_reader *reader, struct poller *poller);

/* In rank 0's daemon. */
struct input_writer {
    struct sink up;
    int fd;
    struct buffer piece;
};

/* Returns the rank's end, or -1 with errno set. */
int input_writer_open(struct input_writer *writer);
void input_writer_take(struct input_writer *writer, const struct message *input);
void input_writer_watch(struct input_writer *writer, struct poller *poller);
void input_writer_close(struct input_writer *writer);

#endif
