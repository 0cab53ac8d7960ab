/* Dispatches the control messages of one-sided access. */
#include "core/memory/control.h"

#include "core/link/control_bytes.h"
#include "core/memory/attachment.h"
#include "core/memory/importer.h"
#include "core/memory/request.h"
#include "core/memory/rma.h"

static bool dispatch(struct ppi_peer *peer, const struct ppi_region_control *message)
{
    struct ppi_route *route = ppi_route_find(peer, message->route);
    if (!route)
        return false;
    switch (message->kind) {
    case PPI_CONTROL_ATTACH:
        ppi_importer_take_attach(route, message);
        return true;
    case PPI_CONTROL_ATTACHED:
        return ppi_attachment_take_answer(route, message);
    case PPI_CONTROL_REVOKE:
        ppi_attachment_take_revoke(route, message);
        return true;
    case PPI_CONTROL_DETACHED:
        ppi_importer_take_detached(peer, message);
        return true;
    case PPI_CONTROL_GET:
        return ppi_importer_take_get(route, message);
    case PPI_CONTROL_TAKEN:
    case PPI_CONTROL_SETTLED:
        return ppi_rma_take_signal_count(route, message);
    default:
        return false;
    }
}

size_t ppi_memory_take_control(struct ppi_peer *peer, const uint8_t *bytes, size_t left)
{
    const uint16_t kind = *(const uint16_t *)(const void *)bytes;
    if (kind == PPI_CONTROL_ANSWER || kind == PPI_CONTROL_ACCESS_ERROR) {
        struct ppi_control_bytes answer;
        const size_t size = ppi_control_bytes_read(bytes, left, &answer);
        return size > 0 && ppi_request_take_answer(peer, answer, bytes + sizeof answer) ? size : 0;
    }
    const struct ppi_region_control *message = (const void *)bytes;
    return sizeof *message <= left && dispatch(peer, message) ? sizeof *message : 0;
}
