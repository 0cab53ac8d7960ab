/* Reads stdin in the front end, and writes it to rank 0's pipe in that rank's daemon. */
#include "tools/pprun/tree/stdin_forwarding.h"

#include <errno.h>
#include <unistd.h>

#include "tools/pprun/util/system.h"

#define FOREGROUND_CHECK_INTERVAL (200 * PPI_MILLISECOND)

/* Reading the terminal from the background would stop pprun, though rank 0 may never want input. */
static bool in_background(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

static void on_readable(void *context)
{
    struct input_reader *reader = context;
    if (in_background())
        return;
    char piece[READ_SIZE];
    ssize_t count = read(STDIN_FILENO, piece, sizeof piece);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    reader->wanted = false;
    struct message message = {.type = INPUT, .data = piece, .size = count > 0 ? (size_t)count : 0};
    sink_send(reader->down, &message);
}

void input_reader_watch(struct input_reader *reader, struct poller *poller)
{
    if (reader->wanted && in_background())
        poller_wake_at(poller, ppi_clock_now() + FOREGROUND_CHECK_INTERVAL);
    else if (reader->wanted)
        poller_watch(poller, STDIN_FILENO, POLLIN, on_readable, reader);
}

static void ask_for_more(const struct input_writer *writer)
{
    sink_send(writer->up, &(struct message){.type = INPUT_WANTED});
}

int input_writer_open(struct input_writer *writer)
{
    int theirs;
    if (!open_pipe(&theirs, &writer->fd))
        return -1;
    set_nonblocking(writer->fd);
    ask_for_more(writer);
    return theirs;
}

void input_writer_take(struct input_writer *writer, const struct message *input)
{
    if (input->size == 0)
        input_writer_close(writer);
    else if (writer->fd >= 0)
        buffer_append(&writer->piece, input->data, input->size);
}

static void on_writable(void *context)
{
    struct input_writer *writer = context;
    if (buffer_write(&writer->piece, writer->fd) < 0 && errno != EAGAIN)
        input_writer_close(writer);
    else if (writer->piece.size == 0)
        ask_for_more(writer);
}

void input_writer_watch(struct input_writer *writer, struct poller *poller)
{
    if (writer->piece.size > 0)
        poller_watch(poller, writer->fd, POLLOUT, on_writable, writer);
}

void input_writer_close(struct input_writer *writer)
{
    close_fd(&writer->fd);
    buffer_free(&writer->piece);
}
