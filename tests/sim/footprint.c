/* Makes up a cluster's address tables in their real formats, and measures the memory that the real
 * code keeps for them. */
#include "tests/sim/footprint.h"

#include <stdio.h>
#include <stdlib.h>

#include "assembly/rails.h"
#include "bootstrap/tree/contact_table.h"
#include "core/link/routes/address_table.h"
#include "providers/ofi/common/address.h"
#include "tests/sim/heap.h"
#include "tests/sim/world.h"

enum { SHM_NAME_SIZE = 16, IPV4_PREFIX = 96 };

static struct ppi_ip ip_of(int rank, int nic)
{
    return (struct ppi_ip){
        {[10] = 0xff, 0xff, 10, (uint8_t)nic, (uint8_t)(rank >> 8), (uint8_t)rank}};
}

static size_t weigh_packed(const void *entries, int ranks, size_t size)
{
    struct account account = {0};
    struct ppi_packed packed;
    heap_charge(&account);
    if (!ppi_pack(&packed, entries, (size_t)ranks, size))
        abort();
    heap_charge(NULL);
    const size_t bytes = account.bytes;
    ppi_packed_free(&packed);
    return bytes;
}

static size_t weigh_shm(int ranks)
{
    uint8_t *names = sim_allocate((size_t)ranks * SHM_NAME_SIZE);
    for (int i = 0; i < ranks * SHM_NAME_SIZE; i++)
        names[i] = (uint8_t)world_random(256);
    const size_t bytes = weigh_packed(names, ranks, SHM_NAME_SIZE);
    free(names);
    return bytes;
}

/* A verbs address is a port and an IP too. */
static size_t measure_network(int ranks, int nics)
{
    struct ppi_tcp_address address = {.count = 1};
    const struct ppi_address_table table = {
        .nic_room = (size_t)nics,
        .rail_room = (size_t)nics,
        .address_size = ppi_round_up(ppi_tcp_address_size(&address), PPI_ALIGNMENT)};
    const size_t size = ppi_address_table_entry_size(&table, 1);
    uint8_t *entries = sim_allocate((size_t)ranks * size);
    for (int i = 0; i < ranks * nics; i++) {
        const int rank = i / nics, nic = i % nics;
        uint8_t *entry = entries + (size_t)rank * size;
        struct ppi_device device = {.address_count = 1, .spread = 1};
        snprintf(device.name, sizeof device.name, "mlx5_%d", nic);
        device.addresses[0].ip = address.ips[0] = ip_of(rank, nic);
        device.addresses[0].prefix = IPV4_PREFIX + 16;
        ppi_nic_describe(&device, NULL, &((struct ppi_contact *)entry)->nics[nic]);
        address.port = (uint16_t)world_random(UINT16_MAX);
        memcpy(entry + ppi_address_table_address_offset(&table, 0, nic), &address,
               ppi_tcp_address_size(&address));
    }
    const size_t bytes = weigh_packed(entries, ranks, size);
    free(entries);
    return bytes;
}

size_t footprint_of_directories(int ranks, int nics)
{
    return (weigh_shm(ranks) + 2 * measure_network(ranks, nics)) / (size_t)ranks;
}

size_t footprint_of_bootstrap(int ranks, int nics)
{
    assert(ranks > 0);
    struct ppi_boot_contact *contacts = sim_allocate((size_t)ranks * sizeof *contacts);
    for (uint32_t rank = 0; rank < (uint32_t)ranks; rank++) {
        struct ppi_boot_contact *contact = &contacts[rank];
        *contact = (struct ppi_boot_contact){rank, rank, (uint16_t)(1 + world_random(UINT16_MAX)),
                                             .address_count = (uint8_t)nics};
        snprintf(contact->host, sizeof contact->host, "node%05u.cluster.example", rank);
        for (int nic = 0; nic < nics; nic++)
            contact->addresses[nic] = ip_of((int)rank, nic);
    }
    struct account account = {0};
    struct ppi_contact_table table;
    heap_charge(&account);
    if (ranks < 1 || ppi_contact_table_make(&table, contacts, (size_t)ranks) != PP_OK)
        abort();
    heap_charge(NULL);
    const size_t each = account.bytes / (size_t)ranks;
    ppi_contact_table_free(&table);
    free(contacts);
    /* The failure detector adds one flag for each rank. */
    return each + sizeof(bool);
}
