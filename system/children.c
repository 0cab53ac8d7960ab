/* Closes marked descriptors in the child of a fork. A pthread_atfork handler takes no argument, so
 * there is one bitmap of descriptors for the whole process. */
#include "system/children.h"

#include "system/descriptors.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <unistd.h>

/* This is Linux's usual ceiling on descriptors. Only the bitmap's used pages take memory. */
enum { MOST_DESCRIPTORS = 1 << 20, WORD_BITS = 64 };

static _Atomic uint64_t hidden[MOST_DESCRIPTORS / WORD_BITS];
static atomic_int words_used;

static void close_all_in_child(void)
{
    for (int word = 0; word < words_used; word++)
        for (uint64_t bits = atomic_exchange(&hidden[word], 0); bits; bits &= bits - 1)
            close(word * WORD_BITS + __builtin_ctzll(bits));
}

static void hook_fork(void)
{
    pthread_atfork(NULL, NULL, close_all_in_child);
}

void ppi_hide_from_children(int fd)
{
    assert(fd >= 0);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, hook_fork);
    if (fd >= MOST_DESCRIPTORS)
        return;
    const int word = fd / WORD_BITS;
    for (int used = words_used; used <= word;)
        if (atomic_compare_exchange_weak(&words_used, &used, word + 1))
            break;
    hidden[word] |= UINT64_C(1) << fd % WORD_BITS;
}

void ppi_forget_hidden(int fd)
{
    if (fd >= 0 && fd < MOST_DESCRIPTORS)
        hidden[fd / WORD_BITS] &= ~(UINT64_C(1) << fd % WORD_BITS);
}

void ppi_close_hidden(int fd)
{
    /* The mark goes first, because another thread may get the number as soon as it is closed. */
    ppi_forget_hidden(fd);
    ppi_discard(fd);
}
