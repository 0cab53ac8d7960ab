/* Cuts a rank's output at the ends of lines. */
#include "tools/pprun/daemon/rank_output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "tools/pprun/util/system.h"

enum {
    MAX_LINE = 16 << 20,
    MAX_PIPE_SIZE = 1 << 20, /* Linux's, for a process without privileges. */
};

#define PROMPT_DELAY (50 * PPI_MILLISECOND)

static bool open_terminal(int *ours, int *theirs)
{
    *ours = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    const char *name = *ours >= 0 && unlockpt(*ours) == 0 ? ptsname(*ours) : NULL;
    *theirs = name ? open(name, O_RDWR | O_NOCTTY | O_CLOEXEC) : -1;
    struct termios modes;
    if (*theirs >= 0 && tcgetattr(*theirs, &modes) == 0) {
        cfmakeraw(&modes);
        if (tcsetattr(*theirs, TCSANOW, &modes) == 0)
            return true;
    }
    close_fd(ours);
    close_fd(theirs);
    return false;
}

int stream_open(struct stream *stream, bool terminal)
{
    int theirs;
    if (!(terminal && open_terminal(&stream->fd, &theirs)) && !open_pipe(&stream->fd, &theirs))
        return -1;
    set_nonblocking(stream->fd);
    return theirs;
}

static void send_first(struct stream *stream, size_t size)
{
    if (size == 0)
        return;
    struct message message = {OUTPUT, stream->rank, stream->number, stream->unfinished.data, size};
    stream->up.deliver(stream->up.context, &message);
    buffer_consume(&stream->unfinished, size);
    stream->prompt_at = 0;
}

/* Returns how much it read. */
static size_t read_some(struct stream *stream)
{
    struct buffer *text = &stream->unfinished;
    ssize_t count = buffer_read(text, stream->fd);
    if (count <= 0) {
        if (count == 0 || errno != EAGAIN)
            stream_close(stream);
        return 0;
    }
    const char *end = memrchr(text->data + text->size - count, '\n', (size_t)count);
    if (end)
        send_first(stream, (size_t)(end + 1 - text->data));
    else if (text->size > MAX_LINE)
        send_first(stream, text->size);
    if (stream->prompts && text->size > 0 && !stream->prompt_at)
        stream->prompt_at = ppi_clock_now() + PROMPT_DELAY;
    return (size_t)count;
}

static void on_readable(void *context)
{
    read_some(context);
}

void stream_watch(struct stream *stream, struct poller *poller)
{
    if (deadline_passed(&stream->prompt_at))
        send_first(stream, stream->unfinished.size);
    poller_wake_at(poller, stream->prompt_at);
    poller_watch(poller, stream->fd, POLLIN, on_readable, stream);
}

void stream_drain(struct stream *stream)
{
    /* Bounded, because a child of the rank may be writing still. */
    size_t total = 0, count;
    do
        total += count = read_some(stream);
    while (count > 0 && total <= MAX_PIPE_SIZE);
}

void stream_close(struct stream *stream)
{
    send_first(stream, stream->unfinished.size);
    buffer_free(&stream->unfinished);
    close_fd(&stream->fd);
}
