/* What the core asks of the system for pp_alloc: pages that other processes can map. */
#pragma once

#include <pthread.h>

#include <parcelport.h>

#include "base/list.h"

/* The offset of pages that only this process can map. */
#define PPI_PRIVATE UINT64_MAX

struct ppi_span {
    uint8_t *data;
    size_t size;
    /* The offset in the file. None is reused, so a stale mapping reaches nothing. */
    uint64_t offset;
};

/* Memory that waits for the system layer's releaser thread to free it. */
struct ppi_releaser {
    pthread_mutex_t lock;
    struct ppi_list queue;
    uint64_t queued_bytes; /* Includes the memory that the thread is freeing now. */
    pthread_t thread;
    bool has_thread; /* The thread was started, and has not been joined. */
};

/* One file that backs all of a port's pages. The struct starts as zeros, and one thread at a time
 * uses it. */
struct ppi_pages {
    const struct ppi_pages_ops *ops;
    int fd;
    uint64_t end;                 /* The file's size, or 0 while there is no file. */
    int numa_node;                /* The node for new pages, or -1. */
    struct ppi_releaser releaser; /* Any thread may use this part. */
};

struct ppi_pages_ops {
    /* Allocates at least `size` bytes of zeros. */
    pp_status (*take)(struct ppi_pages *pages, size_t size, struct ppi_span *span);
    /* Frees the span. A large span may be freed later, but no later than `close`. */
    void (*give)(struct ppi_pages *pages, const struct ppi_span *span);
    void (*close)(struct ppi_pages *pages);
};
