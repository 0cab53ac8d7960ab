/* -l: a test within one process. */
#ifndef PPPERF_LOOPBACK_H
#define PPPERF_LOOPBACK_H

#include "trial.h"

/* As run_trial. A rank reaches itself only through the provider `self`, so where -x names another,
 * a second thread is a second rank. */
enum outcome run_in_loopback(struct report *report);

#endif
