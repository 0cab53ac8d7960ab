/* The shape of the tree: an 8-ary heap of positions. The root of the address exchange has position
 * 0. The other ranks take the next free position as they arrive, so a parent is always present
 * before its children. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Edge 0 of a position leads to its parent, and edges 1 to 8 lead to its children. */
enum { PPI_TREE_FANOUT = 8, PPI_TREE_EDGES = 1 + PPI_TREE_FANOUT, PPI_TREE_PARENT = 0 };

#define PPI_NO_POSITION UINT32_MAX

/* Returns the position at the far end of an edge, in a job of `size` ranks, or PPI_NO_POSITION. */
static inline uint32_t ppi_tree_neighbour(int size, uint32_t position, size_t edge)
{
    if (edge == PPI_TREE_PARENT)
        return position > 0 ? (position - 1) / PPI_TREE_FANOUT : PPI_NO_POSITION;
    const uint32_t child = position * PPI_TREE_FANOUT + (uint32_t)edge;
    return child < (uint32_t)size ? child : PPI_NO_POSITION;
}

static inline size_t ppi_tree_child_count(int size, uint32_t position)
{
    size_t count = 0;
    while (count < PPI_TREE_FANOUT &&
           ppi_tree_neighbour(size, position, count + 1) != PPI_NO_POSITION)
        count++;
    return count;
}
