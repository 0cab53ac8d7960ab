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

/* Where a file's last line stands. */
struct line {
    bool unfinished;
    uint32_t rank;
};

struct printer {
    pthread_t thread;
    struct channel frontend;
    bool label;
    /* By descriptor. With 2>&1 or on a terminal, stdout's line serves for both. */
    struct line lines[STDERR_FILENO + 1];
    bool broken[STDERR_FILENO + 1];
    bool one_file;
    struct buffer text;
};

static void write_text(struct printer *printer, int fd)
{
    while (printer->text.size > 0 && !printer->broken[fd]) {
        if (buffer_write(&printer->text, fd) >= 0 || errno == EINTR)
            continue;
        /* Whoever shares the file may have made it non-blocking. */
        if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
            continue;
        }
        struct sink frontend = channel_sink(&printer->frontend);
        printer->broken[fd] = true;
        /* `pprun ... | head` ends without a word, as any other program would. */
        if (errno == EPIPE)
            sink_printf(frontend, ABORTED, EXIT_SIGNAL_BASE + SIGPIPE, "%s", "");
        else
            sink_printf(frontend, ABORTED, EXIT_FAILURE, "cannot write to %s: %s",
                        fd == STDOUT_FILENO ? "stdout" : "stderr", strerror(errno));
    }
    buffer_consume(&printer->text, printer->text.size);
}

static void print(struct printer *printer, int fd, uint32_t rank, const char *data, size_t size)
{
    struct line *line = &printer->lines[printer->one_file ? STDOUT_FILENO : fd];
    if (line->unfinished && line->rank != rank) {
        buffer_append(&printer->text, "\n", 1);
        line->unfinished = false;
    }
    char label[16] = "";
    if (printer->label && rank != PPRUN_ITSELF)
        snprintf(label, sizeof label, "[%" PRIu32 "] ", rank);
    while (size > 0) {
        const char *end = *label ? memchr(data, '\n', size) : NULL;
        size_t length = end ? (size_t)(end + 1 - data) : size;
        if (!line->unfinished)
            buffer_append(&printer->text, label, strlen(label));
        buffer_append(&printer->text, data, length);
        *line = (struct line){data[length - 1] != '\n', rank};
        data += length;
        size -= length;
    }
    write_text(printer, fd);
}

/* Returns false after DONE. */
static bool print_arrivals(struct printer *printer)
{
    for (struct message message; channel_receive(&printer->frontend, &message);) {
        if (message.type == DONE)
            return false;
        if (message.type == OUTPUT) {
            print(printer, (int)message.value, message.rank, message.data, message.size);
            channel_send(&printer->frontend,
                         &(struct message){.type = CREDIT, .value = (uint32_t)message.size});
        } else {
            char *note = text_format("pprun: %.*s\n", (int)message.size, message.data);
            print(printer, STDERR_FILENO, PPRUN_ITSELF, note, strlen(note));
            free(note);
        }
        channel_flush(&printer->frontend);
    }
    return printer->frontend.in >= 0;
}

static void *run(void *context)
{
    struct printer *printer = context;
    struct poller poller = {0};
    do {
        channel_watch(&printer->frontend, &poller);
        poller_wait(&poller);
    } while (print_arrivals(printer));
    poller_free(&poller);
    buffer_free(&printer->text);
    channel_close(&printer->frontend);
    return NULL;
}

static bool is_one_file(int one, int other)
{
    struct stat a, b;
    return fstat(one, &a) == 0 && fstat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

struct printer *printer_open(struct channel *channel, bool label)
{
    int to[2], from[2];
    if (!open_pipe(&to[0], &to[1]) || !open_pipe(&from[0], &from[1]))
        die("open a pipe");
    struct printer *printer = allocate(1, sizeof *printer);
    printer->label = label;
    printer->one_file = is_one_file(STDOUT_FILENO, STDERR_FILENO);
    channel_open(&printer->frontend, to[0], from[1]);
    channel_open(channel, from[0], to[1]);
    return printer;
}

void printer_start(struct printer *printer)
{
    errno = pthread_create(&printer->thread, NULL, run, printer);
    if (errno != 0)
        die("start a thread");
}

void printer_join(struct printer *printer)
{
    pthread_join(printer->thread, NULL);
    free(printer);
}
