/* Stands in for the host's identity, its devices and its providers. */
#include "tests/fuzz/mock_host.h"

#include <stdlib.h>

#include "assembly/rails.h"
#include "core/link/routes/address_table.h"
#include "core/state/peer.h"
#include "core/state/peer_routes.h"
#include "providers/selection/devices.h"
#include "system/locality.h"
#include "tests/fuzz/fuzz.h"
#include "tests/wrap.h"

enum { ADDRESS_SIZE = 12 };

WRAP(ppi_locality_here);
WRAP(ppi_select_devices);
WRAP(ppi_provider_at);

struct ppi_locality wrapped_ppi_locality_here(void)
{
    return (struct ppi_locality){1, 1, {3}};
}

pp_status wrapped_ppi_select_devices(const struct ppi_settings *given,
                                     const struct ppi_device_query *query,
                                     struct ppi_devices *devices)
{
    (void)given;
    *devices = (struct ppi_devices){.chosen = NICS};
    for (int i = 0; i < NICS; i++) {
        struct ppi_device *device = ppi_devices_add(devices, query->kind, i ? "nic1" : "nic0");
        require(device);
        device->address_count = 1;
        device->addresses[0].prefix = 120;
        memset(&device->addresses[0].ip, 1 + i, sizeof device->addresses[0].ip);
    }
    return PP_OK;
}

static bool reaches(const struct ppi_rail *rail, int rank, const void *address)
{
    (void)rank;
    look_at(address, rail->address_size);
    return *(const uint8_t *)address != 0;
}

static bool next_change(struct ppi_rail *rail, struct ppi_change *change)
{
    (void)rail, (void)change;
    return false;
}

static void destroy(struct ppi_rail *rail)
{
    free(rail);
}

static pp_status open_rail(struct ppi_rail *rail, const struct ppi_rail_config *config)
{
    static const uint8_t addresses[2][ADDRESS_SIZE] = {{0}, {1}};
    rail->address = addresses[!rail->local_memory || config->local_ranks > 1 || config->is_service];
    rail->links_per_pair = (unsigned)config->settings->tcp_streams;
    return PP_OK;
}

/* Returns the real descriptor with a mock rail.  */
const struct ppi_provider *wrapped_ppi_provider_at(int index)
{
    static const struct ppi_rail_ops ops = {
        .reaches = reaches, .next_change = next_change, .destroy = destroy};
    static struct ppi_provider mocks[PPI_MAX_PROVIDERS];
    const struct ppi_provider *real = real_ppi_provider_at(index);
    if (real->reach == PPI_REACHES_SELF)
        return real;
    mocks[index] = *real;
    mocks[index].rail.ops = &ops;
    mocks[index].select_devices = NULL;
    mocks[index].rail.caps = (struct ppi_rail_caps){0};
    mocks[index].rail.address_size = ADDRESS_SIZE;
    mocks[index].rail_size = sizeof(struct ppi_rail);
    mocks[index].open = open_rail;
    return &mocks[index];
}

int count_pairs(pp_port *lane, int rank, struct ppi_connection *connection)
{
    struct ppi_peer peer = {.lane = lane, .rank = rank, .connection = connection};
    ppi_routes_init(&peer);
    require(peer.failure == PP_OK && peer.routes.pair_count > 0);
    PPI_EACH_ROUTE (route, &peer)
        look_at(route->pair->address, route->rail->address_size);
    free(peer.routes.pairs);
    free(peer.routes.all);
    return peer.routes.pair_count;
}
