/* Makes the folder and the file of a trace, and adds lines to it. */
#include "core/state/trace/trace_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "base/sigpipe.h"
#include "base/units.h"

enum { ENDING_SIZE = sizeof PPI_TRACE_ENDING - 1 };

struct ppi_trace_file {
    const struct ppi_log *log;
    const char *folder;
    int folder_fd; /* The program may change its working directory before it starts. */

    pthread_mutex_t lock;
    char name[32];
    int fd; /* -1 before the file is made, and after a failure. */
    off_t ending_at;
};

/* Works like `mkdir -p`, and sets errno if it fails. */
static bool make_folders(const char *folder)
{
    char path[PATH_MAX];
    for (size_t length = 0; folder[length] != '\0';) {
        length += 1 + strcspn(folder + length + 1, "/");
        if (snprintf(path, sizeof path, "%.*s", (int)length, folder) >= (int)sizeof path) {
            errno = ENAMETOOLONG;
            return false;
        }
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            return false;
    }
    return true;
}

/* Tries to make a file, because root passes access(2) even where no file can be made. */
static bool is_writable(const char *folder)
{
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/.trial-XXXXXX", folder);
    const int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return false;
    unlink(path);
    close(fd);
    return true;
}

pp_status ppi_trace_file_prepare(const char *folder, const struct ppi_log *log,
                                 struct ppi_trace_file **file)
{
    /* By analogy with PP_STATS=on, a word such as "on" is meant as a switch and not as a folder. */
    bool is_on = false;
    if (!folder || !*folder || ppi_parse_switch(folder, &is_on))
        return is_on ? ppi_fail(PP_ERR_CONFIG,
                                "trace (PP_TRACE) is '%s', but must be off or a folder, such as "
                                "'trace' or './%s'",
                                folder, folder)
                     : PP_OK;
    const int fd = make_folders(folder) && is_writable(folder)
                       ? open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC)
                       : -1;
    if (fd < 0)
        return ppi_fail(PP_ERR_CONFIG,
                        "trace (PP_TRACE) is '%.300s', where no file can be made: %s; name a "
                        "folder that this user can write",
                        folder, strerror(errno));
    *file = malloc(sizeof **file);
    if (!*file) {
        close(fd);
        return ppi_out_of_memory("the trace");
    }
    **file = (struct ppi_trace_file){.log = log, .folder = folder, .folder_fd = fd, .fd = -1};
    pthread_mutex_init(&(*file)->lock, NULL);
    return PP_OK;
}

/* Returns 0, or an errno. */
static int write_at(int fd, const char *bytes, size_t size, off_t offset)
{
    struct ppi_signal_mask mask;
    ppi_block_sigpipe(&mask);
    int error = 0;
    for (size_t done = 0; done < size && !error;) {
        const ssize_t more = pwrite(fd, bytes + done, size - done, offset + (off_t)done);
        if (more > 0)
            done += (size_t)more;
        else if (more == 0 || errno != EINTR)
            error = more == 0 ? ENOSPC : errno;
    }
    ppi_unblock_sigpipe(&mask);
    return error;
}

static void warn(const struct ppi_trace_file *file, int error)
{
    ppi_log(file->log, PP_LOG_WARN, "the trace ends here, because %.300s/%s cannot grow: %s",
            file->folder, file->name, strerror(error));
}

/* Ends the trace after a failure. The caller holds the lock. The JSON ending is written back where
 * it was, which needs no more disk space. */
static void stop(struct ppi_trace_file *file, int error)
{
    if (file->ending_at == 0 || ftruncate(file->fd, file->ending_at + ENDING_SIZE) != 0)
        unlinkat(file->folder_fd, file->name, 0);
    else
        write_at(file->fd, PPI_TRACE_ENDING, ENDING_SIZE, file->ending_at);
    close(file->fd);
    file->fd = -1;
    warn(file, error);
}

void ppi_trace_file_abandon(struct ppi_trace_file *file, int error)
{
    pthread_mutex_lock(&file->lock);
    if (file->fd >= 0)
        stop(file, error);
    pthread_mutex_unlock(&file->lock);
}

void ppi_trace_file_append(struct ppi_trace_file *file, char *lines, size_t size)
{
    memcpy(lines + size, PPI_TRACE_ENDING, ENDING_SIZE);
    pthread_mutex_lock(&file->lock);
    if (file->fd >= 0) {
        const int error = write_at(file->fd, lines, size + ENDING_SIZE, file->ending_at);
        if (error)
            stop(file, error);
        else
            file->ending_at += (off_t)size;
    }
    pthread_mutex_unlock(&file->lock);
}

void ppi_trace_file_create(struct ppi_trace_file *file, const struct ppi_trace_origin *origin)
{
    snprintf(file->name, sizeof file->name, "rank-%d.json", origin->rank);
    /* Make a new file, so that no symbolic link is followed and no earlier job can write into
     * it. */
    unlinkat(file->folder_fd, file->name, 0);
    file->fd = openat(file->folder_fd, file->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file->fd < 0) {
        warn(file, errno);
        return;
    }
    char host[PPI_JSON_GROWTH * HOST_NAME_MAX + 1] = "", *end = host;
    for (const char *at = origin->host; *at && at < origin->host + HOST_NAME_MAX;)
        end = ppi_json_escape(end, &at);
    char lines[2 * sizeof host + 512];
    const int size =
        snprintf(lines, sizeof lines,
                 PPI_TRACE_OPENING "{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\",\"args\":{"
                                   "\"ranks\":%d,\"wall_clock\":\"%" PRId64 "\",\"host\":\"%s\","
                                   "\"name\":\"rank %d on %s\"}}\n",
                 origin->rank, origin->size, origin->wall_clock, host, origin->rank, host);
    ppi_trace_file_append(file, lines, (size_t)size);
}

void ppi_trace_file_free(struct ppi_trace_file *file)
{
    if (!file)
        return;
    /* On NFS, a full disk may not be reported until the file is closed. */
    if (file->fd >= 0 && close(file->fd) != 0)
        warn(file, errno);
    close(file->folder_fd);
    pthread_mutex_destroy(&file->lock);
    free(file);
}
