/* Returns memory to the kernel without holding up the caller. Any thread may use a releaser. */
#pragma once

#include "base/pages.h"

enum ppi_release_kind {
    PPI_RELEASE_MAPPING, /* Unmap the span. */
    PPI_RELEASE_FILE,    /* Unmap the span, and free its part of the file. */
    PPI_RELEASE_MALLOC,  /* Pass the span to free(). */
};

struct ppi_release {
    enum ppi_release_kind kind;
    struct ppi_span span; /* The span is page-aligned. */
    int fd;               /* For PPI_RELEASE_FILE. It must stay open until ppi_releaser_wait. */
};

/* A small span has been freed on return, and a large span is freed soon after. */
void ppi_release(struct ppi_releaser *releaser, const struct ppi_release *release);
/* Waits until everything has been freed and the helper thread has ended. No other thread may be in
 * ppi_release meanwhile. */
void ppi_releaser_wait(struct ppi_releaser *releaser);
