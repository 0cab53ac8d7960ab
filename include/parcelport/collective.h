/* Collectives: every rank calls them, in one order. They block, and run handlers. */
#ifndef PARCELPORT_COLLECTIVE_H
#define PARCELPORT_COLLECTIVE_H

#include "port.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Returns once every rank has called it on this lane. Earlier parcels may still be under way. */
PP_API pp_status pp_barrier(pp_port *port);

/* Returns once every parcel and transfer so far, and every one that their callbacks caused, is
 * done. It drives all lanes, and meanwhile other threads leave the port alone. It does not wait
 * for work that a handler kept or passed to another thread. */
PP_API pp_status pp_quiesce(pp_port *port);

#ifdef __cplusplus
}
#endif
#endif
