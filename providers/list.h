/* The providers of this build, by their index in the list in providers/CMakeLists.txt. */
#pragma once

#include "providers/common/descriptor.h"

/* `index` is less than ppi_provider_count. */
const struct ppi_provider *ppi_provider_at(int index);
/* The index of the provider that has `is_fallback`, or ppi_provider_count if none has. */
int ppi_fallback_provider(void);
