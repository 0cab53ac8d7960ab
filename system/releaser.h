/* Gives memory back to the kernel without holding up the caller. Safe from any thread. */
#ifndef PPI_RELEASER_H
#define PPI_RELEASER_H

#include "base/pages.h"

enum ppi_release_kind {
    PPI_RELEASE_MAPPING, /* Unmap it. */
    PPI_RELEASE_FILE,    /* Unmap it, and free its part of the file. */
    PPI_RELEASE_MALLOC,  /* Give it to free(). */
};

struct ppi_release {
    enum ppi_release_kind kind;
    struct ppi_span span; /* It starts on a page. */
    int fd;               /* Of PPI_RELEASE_FILE. It stays open until ppi_releaser_wait. */
};

/* Small memory is gone on return, and large memory soon after. */
void ppi_release(struct ppi_releaser *releaser, const struct ppi_release *release);
/* Returns once all is released, and the thread has ended. No other thread is in ppi_release. */
void ppi_releaser_wait(struct ppi_releaser *releaser);

#endif
