/* The owner's side of an access that arrives as a request. */
#pragma once

#include <parcelport.h>

#include "core/memory/wire.h"

/* The handler of PPI_REQUEST. */
void ppi_serve(pp_port *lane, const pp_parcel *parcel, void *user);

static inline bool ppi_is_atomic(enum ppi_opcode opcode)
{
    return opcode <= PPI_COMPARE_SWAP;
}

static inline bool ppi_is_put(enum ppi_opcode opcode)
{
    return opcode == PPI_PUT || opcode == PPI_PUT_SIGNAL;
}

static inline unsigned ppi_rights_for(enum ppi_opcode opcode, bool fetches)
{
    if (opcode == PPI_GET)
        return PP_READ;
    return fetches || opcode == PPI_COMPARE_SWAP ? PP_READ | PP_WRITE : PP_WRITE;
}

/* Returns the word's previous value. Atomics always run on a processor and never on a NIC, so that
 * all atomics on one word are atomic with respect to each other. */
uint64_t ppi_apply_atomic(void *word, enum ppi_opcode opcode, uint64_t operand, uint64_t expected);
