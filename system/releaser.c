/* Frees large memory on a helper thread, because the kernel takes over 100 ms to free a gibibyte of
 * small pages. The thread lives only while it has memory to free. */
#include "system/releaser.h"

#include <assert.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "base/bytes.h"
#include "system/thread.h"

/* One system call frees at most this much, which bounds how long it holds the kernel's locks. */
enum { SLICE = 2 * PPI_MIB };

struct queued {
    struct ppi_list node;
    struct ppi_release release;
};

static void drop_pages(const struct ppi_release *release, size_t start, size_t size)
{
    if (release->kind == PPI_RELEASE_FILE)
        fallocate(release->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (off_t)(release->span.offset + start), (off_t)size);
    else
        madvise(release->span.data + start, size, MADV_DONTNEED);
}

static void release_now(const struct ppi_release *release)
{
    const struct ppi_span *span = &release->span;
    size_t start = 0;
    for (; span->size - start > SLICE; start += SLICE)
        drop_pages(release, start, SLICE);
    if (release->kind == PPI_RELEASE_MALLOC)
        free(span->data);
    else
        munmap(span->data, span->size);
    if (release->kind == PPI_RELEASE_FILE)
        drop_pages(release, start, span->size - start);
}

static void *run(void *argument)
{
    struct ppi_releaser *releaser = argument;
    pthread_mutex_lock(&releaser->lock);
    for (struct queued *queued; (queued = ppi_list_pop(&releaser->queue));) {
        pthread_mutex_unlock(&releaser->lock);
        release_now(&queued->release);
        pthread_mutex_lock(&releaser->lock);
        assert(releaser->queued_bytes >= queued->release.span.size);
        releaser->queued_bytes -= queued->release.span.size;
        free(queued);
    }
    pthread_mutex_unlock(&releaser->lock);
    return NULL;
}

void ppi_releaser_wait(struct ppi_releaser *releaser)
{
    if (releaser->has_thread)
        pthread_join(releaser->thread, NULL);
    releaser->has_thread = false;
}

/* Many threads can fill memory faster than one thread frees it. They must then free it
 * themselves. */
static bool is_far_behind(const struct ppi_releaser *releaser)
{
    struct sysinfo host;
    return sysinfo(&host) == 0 && releaser->queued_bytes / host.mem_unit > host.totalram / 8;
}

static bool ensure_thread(struct ppi_releaser *releaser)
{
    if (releaser->queued_bytes > 0)
        return !is_far_behind(releaser);
    /* The previous thread found the queue empty before it released the lock, so it is ending. */
    ppi_releaser_wait(releaser);
    releaser->has_thread = ppi_thread_start(&releaser->thread, "pp-free", run, releaser) == 0;
    return releaser->has_thread;
}

static bool enqueue(struct ppi_releaser *releaser, const struct ppi_release *release)
{
    struct queued *queued = malloc(sizeof *queued);
    pthread_mutex_lock(&releaser->lock);
    const bool is_queued = queued && ensure_thread(releaser);
    if (is_queued) {
        queued->release = *release;
        ppi_list_append(&releaser->queue, &queued->node);
        releaser->queued_bytes += release->span.size;
    } else {
        free(queued);
    }
    pthread_mutex_unlock(&releaser->lock);
    return is_queued;
}

void ppi_release(struct ppi_releaser *releaser, const struct ppi_release *release)
{
    if (release->span.size <= SLICE || !enqueue(releaser, release))
        release_now(release);
}
