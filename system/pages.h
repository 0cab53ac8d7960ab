/* The Linux implementation of the pages behind pp_alloc. */
#pragma once

#include "base/pages.h"

extern const struct ppi_pages_ops ppi_memfd_pages;

/* Frees a page-aligned block that came from malloc. Any thread may call this. */
void ppi_pages_free_large(struct ppi_pages *pages, void *block, size_t size);
