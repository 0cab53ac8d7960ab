/* Keeps the library's descriptors off 0, 1 and 2. A program that was started with one of those
 * closed may still print, and its output must not land in a socket or in shared memory. */
#pragma once

/* These two go round calls that make descriptors. In between, each of 0, 1 and 2 that was closed
 * holds a placeholder, on which reads and writes still fail with EBADF. Pairs of calls may nest,
 * and may overlap between threads. Both keep errno. */
void ppi_stdio_reserve(void);
void ppi_stdio_release(void);

static inline int ppi_stdio_release_with(int result)
{
    ppi_stdio_release();
    return result;
}

/* Puts the two functions round one call, and gives that call's result. */
#define PPI_ABOVE_STDIO(call) (ppi_stdio_reserve(), ppi_stdio_release_with(call))
