/* Ends the job after a failure that HPX cannot survive. */
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

#include <parcelport.h>

namespace parcelport_hpx
{

inline void report(const std::string &message)
{
    std::fprintf(stderr, "parcelport for HPX: %s\n", message.c_str());
}

/* `port` may be null. */
[[noreturn]] inline void end_job(pp_port *port, const std::string &message)
{
    report(message);
    pp_abort(port, EXIT_FAILURE);
    std::abort();
}

inline void check(pp_port *port, pp_status status)
{
    if (status != PP_OK)
        end_job(port, pp_last_error());
}

} // namespace parcelport_hpx
