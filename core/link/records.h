/* Walks the records of a frame that this rank wrote itself, or has validated already. */
#pragma once

#include "core/interfaces/wire.h"
#include "core/state/actions.h"

/* Replies and collective messages are express: they may overtake parcels that are blocked. */
static inline bool ppi_is_express(struct ppi_record record)
{
    const uint32_t number = record.action & ~PPI_WITH_CALL;
    return number == PPI_COLLECTIVE || number == PPI_REPLY;
}

static inline struct ppi_record ppi_record_at(const uint8_t *at)
{
    return *(const struct ppi_record *)at;
}

/* Returns the size of a record with its content. An eager payload must end in the same frame. */
size_t ppi_record_span(const uint8_t *at);

/* Moves the express records among `size` bytes to `to`, and closes the gaps. The moved records keep
 * their order, and so do the others. Returns how many bytes were moved. */
size_t ppi_records_take_express(uint8_t *records, size_t size, uint8_t *to);
