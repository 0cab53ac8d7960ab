/* Linux's pages for pp_alloc. */
#ifndef PPI_SYSTEM_PAGES_H
#define PPI_SYSTEM_PAGES_H

#include "core/pages.h"

extern const struct ppi_pages_ops ppi_memfd_pages;

#endif
