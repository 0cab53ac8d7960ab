/* Receives signals in the event loop, through a signalfd. */
#pragma once

#include <signal.h>

/* Blocks the signals in a list that ends with 0, and returns them as a set. */
sigset_t signals_block(const int *signals);
/* Blocks the signals likewise, and returns a descriptor for signals_next. */
int signals_open(const int *signals);
/* Returns the next pending signal, or 0. For SIGCHLD, `sender` is the child. */
int signals_next(int fd, pid_t *sender);
/* Unblocks every signal and restores its default action. Call it before an exec. */
void signals_reset(void);
/* Returns a text such as "signal 11 (SIGSEGV, Segmentation fault)", which the caller frees. */
char *signal_text(int signal);
