/* Allocates pages from one sparse memfd, so that any number of allocations costs one descriptor. */
#include "system/pages.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/error.h"
#include "system/descriptors.h"
#include "system/memfd.h"
#include "system/numa.h"
#include "system/releaser.h"

/* The kernel overcommits shared memory without any check, and would kill the process later. */
static bool could_ever_fit(size_t size)
{
    struct sysinfo host;
    return sysinfo(&host) != 0 || size / host.mem_unit <= host.totalram + host.totalswap;
}

static bool extend(struct ppi_pages *pages, size_t size)
{
    uint64_t end = pages->end + size;
    if (!ppi_file_may_hold(end))
        return false;
    if (pages->end == 0)
        pages->fd = ppi_memfd_create(size);
    if (pages->end == 0 ? pages->fd < 0 : ftruncate(pages->fd, (off_t)end) != 0)
        return false;
    pages->end = end;
    return true;
}

static pp_status take(struct ppi_pages *pages, size_t size, struct ppi_span *span)
{
    if (!could_ever_fit(size))
        return ppi_fail(PP_ERR_MEMORY, "pp_alloc: %zu bytes are more than this host has", size);
    size = ppi_round_up(ppi_max(size, 1), (uint64_t)sysconf(_SC_PAGESIZE));
    /* If the file cannot grow, private memory works too, although peers reach it more slowly. */
    uint64_t offset = pages->end;
    bool is_shared = extend(pages, size);
    const int access = PROT_READ | PROT_WRITE;
    void *data = is_shared ? mmap(NULL, size, access, MAP_SHARED, pages->fd, (off_t)offset)
                           : mmap(NULL, size, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return ppi_fail(PP_ERR_MEMORY,
                        "pp_alloc cannot map %zu bytes: %s; each allocation is one mapping, so "
                        "check vm.max_map_count and `ulimit -v`",
                        size, ppi_errno_text(errno).text);
    ppi_numa_place(data, size, pages->numa_node);
    *span = (struct ppi_span){data, size, is_shared ? offset : PPI_PRIVATE};
    return PP_OK;
}

static void give(struct ppi_pages *pages, const struct ppi_span *span)
{
    const enum ppi_release_kind kind =
        span->offset == PPI_PRIVATE ? PPI_RELEASE_MAPPING : PPI_RELEASE_FILE;
    ppi_release(&pages->releaser, &(struct ppi_release){kind, *span, pages->fd});
}

void ppi_pages_free_large(struct ppi_pages *pages, void *block, size_t size)
{
    const struct ppi_span span = {.data = block, .size = size};
    ppi_release(&pages->releaser, &(struct ppi_release){PPI_RELEASE_MALLOC, .span = span});
}

static void close_file(struct ppi_pages *pages)
{
    ppi_releaser_wait(&pages->releaser);
    if (pages->end > 0)
        close(pages->fd);
}

const struct ppi_pages_ops ppi_memfd_pages = {take, give, close_file};
