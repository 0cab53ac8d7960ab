/* The handler and the placer of the action that carries collective messages. */
#pragma once

#include <parcelport.h>

void ppi_collective_on_arrival(pp_port *lane, const pp_parcel *parcel, void *user);
pp_status ppi_collective_place(pp_port *lane, const pp_parcel *parcel, pp_chunk *chunks,
                               void **context, void *user);
