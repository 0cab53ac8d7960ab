/* Keeps what libfabric itself never frees out of a program's own leak reports.
 *
 * 1.17's `net` loses 24 bytes when an endpoint is bound to a queue. And any call that makes
 * progress may accept a caller, whose 40 bytes are lost if it hangs up unheard while errno is
 * EAGAIN. Under rxm, a send or a close may do so too, and a request that it has not answered when
 * the endpoint closes is lost with its attributes. */
#ifndef PPI_OFI_LEAKS_H
#define PPI_OFI_LEAKS_H

#include <errno.h>

/* Present only in a program that runs under LeakSanitizer. */
// NOLINTBEGIN(bugprone-reserved-identifier)
void __lsan_disable(void) __attribute__((weak, visibility("default")));
void __lsan_enable(void) __attribute__((weak, visibility("default")));
void __lsan_ignore_object(const void *p) __attribute__((weak, visibility("default")));
// NOLINTEND(bugprone-reserved-identifier)

/* These two go around such a call. The first clears errno. */
static inline void ppi_ofi_pause_leak_check(void)
{
    errno = 0;
    if (__lsan_disable && __lsan_enable)
        __lsan_disable();
}

static inline void ppi_ofi_resume_leak_check(void)
{
    if (__lsan_disable && __lsan_enable)
        __lsan_enable();
}

/* For an object that cannot be closed, and all that it points to. */
static inline void ppi_ofi_ignore_leak(const void *object)
{
    if (__lsan_ignore_object)
        __lsan_ignore_object(object);
}

#endif
