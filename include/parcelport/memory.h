/* One-sided memory: regions that other ranks read and write. */
#ifndef PARCELPORT_MEMORY_H
#define PARCELPORT_MEMORY_H

#include "parcel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What other ranks may do with a region. */
enum { PP_READ = 1, PP_WRITE = 2 };

#ifdef __cplusplus
}
#endif
#endif
