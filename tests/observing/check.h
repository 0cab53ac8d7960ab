/* Ends a test's rank at a call that fails. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include <parcelport.h>

static inline void check(pp_status status)
{
    if (status != PP_OK) {
        printf("failed: %s: %s\n", pp_strerror(status), pp_last_error());
        exit(1);
    }
}
