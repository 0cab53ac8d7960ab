/* Gives each control step of one-sided access to the file whose business it is. */
#include "core/memory/control.h"

#include "core/link/routes/route.h"
#include "core/memory/attachment.h"
#include "core/memory/importer.h"
#include "core/memory/request.h"
#include "core/memory/rma.h"

static bool obey(struct ppi_peer *peer, const struct ppi_region_control *step)
{
    struct ppi_route *route = ppi_route_find(peer, step->route);
    if (!route)
        return false;
    switch (step->kind) {
    case PPI_CONTROL_ATTACH:
        ppi_importer_take_attach(route, step);
        return true;
    case PPI_CONTROL_ATTACHED:
        return ppi_attachment_take_answer(route, step);
    case PPI_CONTROL_REVOKE:
        ppi_attachment_take_revoke(route, step);
        return true;
    case PPI_CONTROL_DETACHED:
        ppi_importer_take_detached(peer, step);
        return true;
    case PPI_CONTROL_GET:
        return ppi_importer_take_get(route, step);
    case PPI_CONTROL_TAKEN:
    case PPI_CONTROL_SETTLED:
        return ppi_rma_take_signal_count(route, step);
    default:
        return false;
    }
}

size_t ppi_memory_take_control(struct ppi_peer *peer, const uint8_t *bytes, size_t left)
{
    const struct ppi_answer *answer = (const void *)bytes;
    if (left < sizeof *answer)
        return 0;
    if (answer->kind == PPI_CONTROL_ANSWER || answer->kind == PPI_CONTROL_ACCESS_ERROR) {
        size_t size = sizeof *answer + ppi_round_up(answer->size, PPI_ALIGNMENT);
        return size <= left && ppi_request_take_answer(peer, answer) ? size : 0;
    }
    const struct ppi_region_control *step = (const void *)bytes;
    return sizeof *step <= left && obey(peer, step) ? sizeof *step : 0;
}
