/* pp_alloc and pp_free: memory that the other ranks on this host can map. */
#include "base/error.h"
#include "core/state/job.h"

pp_status pp_alloc(pp_port *port, size_t size, void **data)
{
    if (!port || !data)
        return ppi_fail(PP_ERR_ARGUMENT, "pp_alloc needs a port, and a place for the address");
    *data = NULL;
    return ppi_heap_allocate(&port->job->heap, size, data);
}

void pp_free(pp_port *port, void *data)
{
    if (port && data && !ppi_heap_release(&port->job->heap, data))
        ppi_log(&port->job->log, PP_LOG_ERROR,
                "pp_free: %p is not from this port's pp_alloc, or was freed already", data);
}
