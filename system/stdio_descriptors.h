/* Keeps the library's descriptors off 0, 1 and 2. A program that was started with one of those
 * closed may still print, and its output must not land in a socket or in shared memory. */
#pragma once

/* Takes the result of a call that makes a descriptor. If that is 0, 1 or 2, moves the descriptor to
 * a higher number. Returns the descriptor, or -1 with errno set. */
int ppi_above_stdio(int fd);

/* These two go round calls into another library, whose descriptors cannot be moved. In between,
 * each of 0, 1 and 2 that was closed holds a placeholder, on which reads and writes still fail with
 * EBADF. Pairs of calls may nest, and may overlap between threads. Both keep errno. */
void ppi_stdio_reserve(void);
void ppi_stdio_release(void);
