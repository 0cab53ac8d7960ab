/* Measures the heap, the descriptors and the threads of the process. */
#include "footprint.h"

#include <dirent.h>
#include <malloc.h>

#include "harness.h"

static size_t count_entries(const char *path)
{
    size_t count = 0;
    DIR *folder = opendir(path);
    assert_non_null(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* glibc keeps up to seven freed blocks of each small size for a thread, and counts them as in use.
 * That is up to 230 KiB, and only a full cache has the same size at every measurement. */
static void fill_thread_cache(void)
{
    enum { SMALLEST = 24, LARGEST = 1032, STEP = 16, BLOCKS = 64 };
    for (size_t size = SMALLEST; size <= LARGEST; size += STEP) {
        void *volatile blocks[BLOCKS];
        for (int i = 0; i < BLOCKS; i++)
            blocks[i] = malloc(size);
        for (int i = 0; i < BLOCKS; i++)
            free(blocks[i]);
    }
}

struct footprint footprint_now(void)
{
    fill_thread_cache();
    const struct mallinfo2 heap = mallinfo2();
    return (struct footprint){heap.uordblks + heap.hblkhd, count_entries("/proc/self/fd"),
                              count_entries("/proc/self/task")};
}
