/* parcelport: named actions, and parcels sent to those actions across the ranks of a job.
 *
 * Every timeout is in milliseconds, and -1 means no timeout. */
#ifndef PARCELPORT_H
#define PARCELPORT_H

#include "parcelport/call.h"
#include "parcelport/collective.h"
#include "parcelport/group.h"
#include "parcelport/inspect.h"
#include "parcelport/memory.h"
#include "parcelport/parcel.h"
#include "parcelport/port.h"
#include "parcelport/progress.h"
#include "parcelport/service.h"
#include "parcelport/status.h"

#endif
