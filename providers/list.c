/* The table of descriptors. cmake/providers.cmake defines the two macros that fill it. */
#include "providers/list.h"

extern const struct ppi_provider PPI_PROVIDER_DESCRIPTORS;
static const struct ppi_provider *const providers[] = {PPI_PROVIDER_ADDRESSES};

const struct ppi_provider *ppi_provider_at(int index)
{
    assert(index >= 0 && index < ppi_provider_count);
    assert(strcmp(providers[index]->rail.provider, ppi_provider_names[index]) == 0);
    return providers[index];
}

int ppi_fallback_provider(void)
{
    int index = 0;
    while (index < ppi_provider_count && !providers[index]->is_fallback)
        index++;
    return index;
}
