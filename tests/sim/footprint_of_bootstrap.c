/* Apart from footprint.c, because bootstrap and the core each have a struct ppi_card. */
#include <stdio.h>
#include <stdlib.h>

#include "bootstrap/tree.h"
#include "tests/sim/footprint.h"
#include "tests/sim/heap.h"
#include "tests/sim/world.h"

size_t footprint_of_bootstrap(int ranks, int nics)
{
    assert(ranks > 0);
    struct ppi_card *cards = sim_allocate((size_t)ranks * sizeof *cards);
    for (uint32_t rank = 0; rank < (uint32_t)ranks; rank++) {
        struct ppi_card *card = &cards[rank];
        *card = (struct ppi_card){rank, rank, (uint16_t)(1 + world_random(UINT16_MAX)),
                                  .address_count = (uint16_t)nics};
        snprintf(card->host, sizeof card->host, "node%05u.cluster.example", rank);
        for (int nic = 0; nic < nics; nic++)
            card->addresses[nic] = footprint_ip((int)rank, nic);
    }
    struct account account = {0};
    struct ppi_tree tree;
    heap_charge(&account);
    if (ranks < 1 || ppi_atlas_make(&tree.atlas, cards, (size_t)ranks) != PP_OK)
        abort();
    heap_charge(NULL);
    const size_t each = account.bytes / (size_t)ranks;
    ppi_atlas_free(&tree.atlas);
    free(cards);
    return each + sizeof *tree.guard.fates + sizeof *tree.guard.losses;
}
