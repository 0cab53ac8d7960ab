/* Checks that a call is allowed in the job's phase, and outside callbacks. */
#include "core/state/job.h"

#include "base/error.h"

_Thread_local pp_port *ppi_running_lane;

pp_status ppi_fail_null_port(const char *caller)
{
    return ppi_fail(PP_ERR_ARGUMENT, "%s: the port is NULL; get one from pp_open", caller);
}

pp_status ppi_require_phase(const pp_port *lane, enum ppi_phase phase, const char *caller)
{
    static const char *const reasons[] = {
        [PPI_OPEN] = "the port has not started; call pp_start first",
        [PPI_STARTING] = "the port is in the middle of pp_start",
        [PPI_RUNNING] = "the port has started already; this call comes before pp_start",
        [PPI_CLOSING] = "the port is closing",
        [PPI_FAILED] = "pp_start failed on this port; close it and open another",
    };
    if (!lane)
        return ppi_fail_null_port(caller);
    if (lane->job->phase != phase)
        return ppi_fail(PP_ERR_STATE, "%s: %s", caller, reasons[lane->job->phase]);
    return PP_OK;
}

pp_status ppi_require_no_callback(const char *caller)
{
    if (ppi_running_lane)
        return ppi_fail(PP_ERR_STATE,
                        "%s may block, so a callback cannot call it; call it after "
                        "the callback has returned",
                        caller);
    return PP_OK;
}

pp_status ppi_require_may_block(const pp_port *lane, const char *caller)
{
    pp_status status = ppi_require_phase(lane, PPI_RUNNING, caller);
    return status == PP_OK ? ppi_require_no_callback(caller) : status;
}
