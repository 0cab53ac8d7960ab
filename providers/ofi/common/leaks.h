/* Keeps libfabric's own leaks out of a program's LeakSanitizer reports.
 *
 * 1.17's `net` provider leaks 24 bytes when an endpoint is bound to a queue. Any call that makes
 * progress may also accept a connection, whose 40 bytes leak if it closes before its request is
 * read while errno is EAGAIN. Under rxm, a send or a close may accept one too, and a connection
 * request that is unanswered when the endpoint closes leaks with its attributes. */
#pragma once

#include <errno.h>

/* These symbols exist only in a program that runs under LeakSanitizer. */
// NOLINTBEGIN(bugprone-reserved-identifier)
void __lsan_disable(void) __attribute__((weak, visibility("default")));
void __lsan_enable(void) __attribute__((weak, visibility("default")));
void __lsan_ignore_object(const void *p) __attribute__((weak, visibility("default")));
// NOLINTEND(bugprone-reserved-identifier)

/* Put this and ppi_ofi_resume_leak_check around a call that may leak. It also clears errno. */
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

/* Ignores an object that cannot be closed, and everything that the object points to. */
static inline void ppi_ofi_ignore_leak(const void *object)
{
    if (__lsan_ignore_object)
        __lsan_ignore_object(object);
}
