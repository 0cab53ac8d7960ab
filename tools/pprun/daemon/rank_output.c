/* Cuts a rank's output at the ends of lines. */
#include "tools/pprun/daemon/rank_output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "tools/pprun/tree/channel.h"
#include "tools/pprun/util/system.h"

enum {
    MAX_LINE = 16 << 20,
    MAX_PIPE_SIZE = 1 << 20, /* Linux's limit for a process without privileges. */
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

int rank_output_open(struct rank_output *output, bool terminal)
{
    int theirs;
    if (!(terminal && open_terminal(&output->fd, &theirs)) && !open_pipe(&output->fd, &theirs))
        return -1;
    set_nonblocking(output->fd);
    return theirs;
}

static void send_first(struct rank_output *output, size_t size)
{
    if (size == 0)
        return;
    struct message message = {OUTPUT, output->rank, output->number, output->unfinished.data, size};
    sink_send(output->up, &message);
    buffer_consume(&output->unfinished, size);
    output->prompt_at = 0;
}

/* Returns the number of bytes read. */
static size_t read_some(struct rank_output *output)
{
    struct buffer *text = &output->unfinished;
    ssize_t count = buffer_read(text, output->fd);
    if (count <= 0) {
        if (count == 0 || errno != EAGAIN)
            rank_output_close(output);
        return 0;
    }
    const char *end = memrchr(text->data + text->size - count, '\n', (size_t)count);
    if (end)
        send_first(output, (size_t)(end + 1 - text->data));
    else if (text->size > MAX_LINE)
        send_first(output, text->size);
    if (output->prompts && text->size > 0 && !output->prompt_at)
        output->prompt_at = ppi_clock_now() + PROMPT_DELAY;
    return (size_t)count;
}

static void on_readable(void *context)
{
    read_some(context);
}

void rank_output_watch(struct rank_output *output, struct poller *poller)
{
    if (deadline_passed(&output->prompt_at))
        send_first(output, output->unfinished.size);
    poller_wake_at(poller, output->prompt_at);
    poller_watch(poller, output->fd, POLLIN, on_readable, output);
}

void rank_output_drain(struct rank_output *output)
{
    /* The loop has a bound, because a child of the rank may still be writing. */
    size_t total = 0, count;
    do
        total += count = read_some(output);
    while (count > 0 && total <= MAX_PIPE_SIZE);
}

void rank_output_close(struct rank_output *output)
{
    send_first(output, output->unfinished.size);
    buffer_free(&output->unfinished);
    close_fd(&output->fd);
}
