/* -l: a test within one process. */
#pragma once

#include "trial.h"

/* Like run_trial. A rank reaches itself only through the provider `self`. So if -x names another
 * provider, a second thread acts as a second rank. */
enum outcome run_in_loopback(struct report *report);
