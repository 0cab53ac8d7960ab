/* For the small programs that tests run as ranks. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include <parcelport.h>

static inline void check(pp_status status)
{
    if (status == PP_OK)
        return;
    fprintf(stderr, "%s: %s: %s\n", program_invocation_short_name, pp_strerror(status),
            pp_last_error());
    exit(EXIT_FAILURE);
}
