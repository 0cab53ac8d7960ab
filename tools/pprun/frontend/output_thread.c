/* Prints output with its labels, and keeps one rank's unfinished line apart from the next. */
#include "tools/pprun/frontend/output_thread.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/pprun/util/system.h"

#define PPRUN_ITSELF UINT32_MAX

/* Whether the last line of a file lacks its newline, and which rank wrote that line. */
struct line {
    bool unfinished;
    uint32_t rank;
};

struct output_thread {
    pthread_t thread;
    struct channel frontend;
    bool label;
    /* Both arrays are indexed by descriptor. */
    struct line lines[STDERR_FILENO + 1];
    bool broken[STDERR_FILENO + 1];
    bool one_file; /* As with 2>&1 or a terminal. The line of stdout then serves for both. */
    struct buffer text;
};

static void write_text(struct output_thread *output, int fd)
{
    while (output->text.size > 0 && !output->broken[fd]) {
        if (buffer_write(&output->text, fd) >= 0 || errno == EINTR)
            continue;
        /* Another process that shares the file may have made it non-blocking. */
        if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
            continue;
        }
        struct sink frontend = channel_sink(&output->frontend);
        output->broken[fd] = true;
        /* `pprun ... | head` ends without a message, as any other program would. */
        if (errno == EPIPE)
            sink_printf(frontend, ABORTED, EXIT_SIGNAL_BASE + SIGPIPE, "%s", "");
        else
            sink_printf(frontend, ABORTED, EXIT_FAILURE, "cannot write to %s: %s",
                        fd == STDOUT_FILENO ? "stdout" : "stderr", strerror(errno));
    }
    buffer_consume(&output->text, output->text.size);
}

static void print(struct output_thread *output, int fd, uint32_t rank, const char *data,
                  size_t size)
{
    struct line *line = &output->lines[output->one_file ? STDOUT_FILENO : fd];
    if (line->unfinished && line->rank != rank) {
        buffer_append(&output->text, "\n", 1);
        line->unfinished = false;
    }
    char label[16] = "";
    if (output->label && rank != PPRUN_ITSELF)
        snprintf(label, sizeof label, "[%" PRIu32 "] ", rank);
    while (size > 0) {
        const char *end = *label ? memchr(data, '\n', size) : NULL;
        size_t length = end ? (size_t)(end + 1 - data) : size;
        if (!line->unfinished)
            buffer_append(&output->text, label, strlen(label));
        buffer_append(&output->text, data, length);
        *line = (struct line){data[length - 1] != '\n', rank};
        data += length;
        size -= length;
    }
    write_text(output, fd);
}

/* Returns false after DONE. */
static bool print_messages(struct output_thread *output)
{
    for (struct message message; channel_receive(&output->frontend, &message);) {
        if (message.type == DONE)
            return false;
        if (message.type == OUTPUT) {
            print(output, (int)message.value, message.rank, message.data, message.size);
            channel_send(&output->frontend,
                         &(struct message){.type = CREDIT, .value = (uint32_t)message.size});
        } else {
            char *diagnostic = text_format("pprun: %.*s\n", (int)message.size, message.data);
            print(output, STDERR_FILENO, PPRUN_ITSELF, diagnostic, strlen(diagnostic));
            free(diagnostic);
        }
        channel_flush(&output->frontend);
    }
    return output->frontend.in >= 0;
}

static void *run(void *context)
{
    struct output_thread *output = context;
    struct poller poller = {0};
    do {
        channel_watch(&output->frontend, &poller);
        poller_wait(&poller);
    } while (print_messages(output));
    poller_free(&poller);
    buffer_free(&output->text);
    channel_close(&output->frontend);
    return NULL;
}

static bool is_one_file(int one, int other)
{
    struct stat a, b;
    return fstat(one, &a) == 0 && fstat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

struct output_thread *output_thread_open(struct channel *channel, bool label)
{
    int to[2], from[2];
    if (!open_pipe(&to[0], &to[1]) || !open_pipe(&from[0], &from[1]))
        die("open a pipe");
    struct output_thread *output = allocate(1, sizeof *output);
    output->label = label;
    output->one_file = is_one_file(STDOUT_FILENO, STDERR_FILENO);
    channel_open(&output->frontend, to[0], from[1]);
    channel_open(channel, from[0], to[1]);
    return output;
}

void output_thread_start(struct output_thread *output)
{
    errno = pthread_create(&output->thread, NULL, run, output);
    if (errno != 0)
        die("start a thread");
}

void output_thread_join(struct output_thread *output)
{
    pthread_join(output->thread, NULL);
    free(output);
}
