/* Linux's pages for pp_alloc. */
#ifndef PPI_SYSTEM_PAGES_H
#define PPI_SYSTEM_PAGES_H

#include "base/pages.h"

extern const struct ppi_pages_ops ppi_memfd_pages;

/* For a block of malloc's that starts on a page. Safe from any thread. */
void ppi_pages_free_large(struct ppi_pages *pages, void *block, size_t size);

#endif
