/* Forwards pprun's stdin to rank 0. One INPUT message is in flight at a time, so pprun reads only a
 * little ahead of the rank. */
#pragma once

#include "tools/pprun/tree/channel.h"
#include "tools/pprun/util/buffer.h"
#include "tools/pprun/util/poller.h"

/* The front end's side. */
struct input_reader {
    struct sink down;
    /* The front end sets this at each INPUT_WANTED. Until the first, ssh may need the terminal. */
    bool wanted;
};

void input_reader_watch(struct input_reader *reader, struct poller *poller);

/* The side of rank 0's daemon. */
struct input_writer {
    struct sink up;
    int fd;
    struct buffer piece;
};

/* Returns the rank's end of the pipe, or -1 with errno set. */
int input_writer_open(struct input_writer *writer);
void input_writer_take(struct input_writer *writer, const struct message *input);
void input_writer_watch(struct input_writer *writer, struct poller *poller);
void input_writer_close(struct input_writer *writer);
