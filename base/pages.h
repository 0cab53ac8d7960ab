/* What the core asks of the system for pp_alloc: pages that other processes can map. */
#ifndef PPI_PAGES_H
#define PPI_PAGES_H

#include <pthread.h>

#include <parcelport.h>

#include "base/list.h"

/* The offset of pages that only this process can map. */
#define PPI_PRIVATE UINT64_MAX

struct ppi_span {
    uint8_t *data;
    size_t size;
    uint64_t offset; /* In the file. None is used twice, so a peer's old mapping reaches nothing. */
};

/* system/releaser.c: memory that waits for a thread to free it. */
struct ppi_releaser {
    pthread_mutex_t lock;
    struct ppi_list queue;
    uint64_t queued_bytes; /* They include what the thread is freeing. */
    pthread_t thread;
    bool has_thread; /* It has not been joined. */
};

/* One file for all of a port's pages. It starts as zeros, and one thread at a time uses it. */
struct ppi_pages {
    const struct ppi_pages_ops *ops;
    int fd;
    uint64_t end;                 /* 0 while there is no file. */
    int numa_node;                /* For new pages, or -1. */
    struct ppi_releaser releaser; /* Any thread may use this part. */
};

struct ppi_pages_ops {
    /* At least `size` bytes of zeros. */
    pp_status (*take)(struct ppi_pages *pages, size_t size, struct ppi_span *span);
    /* Large pages may outlast the call, until `close` at most. */
    void (*give)(struct ppi_pages *pages, const struct ppi_span *span);
    void (*close)(struct ppi_pages *pages);
};

#endif
