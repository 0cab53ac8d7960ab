/* Measures records, and separates express records from the rest. */
#include "core/link/records.h"

size_t ppi_record_span(const uint8_t *at)
{
    const struct ppi_record record = ppi_record_at(at);
    if (record.count > 0)
        return sizeof record + ppi_call_size(record) + record.count * ppi_stride(record.size);
    const struct ppi_announcement *announced = (const void *)(at + sizeof record);
    const size_t eager_size = announced->packed_address ? 0 : announced->packed_size;
    return sizeof record + sizeof *announced + ppi_round_up(eager_size, PPI_ALIGNMENT);
}

size_t ppi_records_take_express(uint8_t *records, size_t size, uint8_t *to)
{
    size_t moved = 0;
    for (size_t at = 0, span; at < size; at += span) {
        span = ppi_record_span(records + at);
        if (ppi_is_express(ppi_record_at(records + at))) {
            memcpy(to + moved, records + at, span);
            moved += span;
        } else if (moved > 0) {
            memmove(records + at - moved, records + at, span);
        }
    }
    return moved;
}
