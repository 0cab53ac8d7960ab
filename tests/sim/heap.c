/* Records the account of each allocation, because another fiber may free it. */
#include "tests/sim/heap.h"

#include <stdlib.h>

#include "base/bytes.h"
#include "base/table.h"
#include "tests/allocator/allocator.h"
#include "tests/sim/world.h"

struct block {
    struct ppi_entry entry;
    struct account *account;
    size_t size;
};

static struct ppi_table blocks;
static struct account *charged;

static uint64_t key_of(const void *address)
{
    return __builtin_bswap64((uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15));
}

static void took(void *address, size_t size)
{
    if (!charged)
        return;
    struct block *block = sim_allocate(sizeof *block);
    *block = (struct block){{.key = key_of(address)}, charged, size};
    if (!ppi_table_add(&blocks, &block->entry))
        abort();
    charged->bytes += size;
    charged->peak = ppi_max(charged->peak, charged->bytes);
}

static void gives(void *address)
{
    struct block *block = ppi_table_find(&blocks, key_of(address));
    if (!block)
        return;
    block->account->bytes -= block->size;
    ppi_table_remove(&blocks, &block->entry);
    free(block);
}

bool heap_refuses(void)
{
    if (!charged || charged->fails_in == 0 || --charged->fails_in > 0)
        return false;
    charged->failures++;
    if (world_chance(charged->fails_next))
        charged->fails_in = 1 + (unsigned)world_random(1U << world_random(5));
    return true;
}

struct account *heap_charge(struct account *account)
{
    struct account *before = charged;
    charged = account;
    if (account)
        allocator_watch = (struct allocator_watch){heap_refuses, took, gives};
    return before;
}

struct account *heap_account(void)
{
    return charged;
}

void *sim_allocate(size_t size)
{
    struct account *account = heap_charge(NULL);
    /* The pointer is volatile because the compiler assumes that calloc reads no global, and would
     * drop the store above. */
    void *(*volatile allocate)(size_t, size_t) = calloc;
    void *block = allocate(1, size);
    heap_charge(account);
    if (!block)
        abort();
    return block;
}
