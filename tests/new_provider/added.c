/* A provider that no other file knows. It carries its frames as shm does. */
#include "providers/shm/shm.h"

extern const struct ppi_provider ppi_shm_provider;

static pp_status open_rail(struct ppi_rail *rail, const struct ppi_rail_config *config)
{
    *rail = ppi_shm_provider.rail;
    rail->provider = "added";
    return ppi_shm_provider.open(rail, config);
}

const struct ppi_provider ppi_added_provider = {
    .reach = PPI_REACHES_HOST,
    .rail_size = sizeof(struct ppi_shm_rail),
    .rail = {.provider = "added"},
    .open = open_rail,
};
