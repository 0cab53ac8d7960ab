/* The order in which large data passes through a group's members. */
#pragma once

#include <stdint.h>

/* The members in a ring, with those of one host next to each other. A unit is such a run of
 * members. If all members share one host, each member is a unit of its own. */
struct ppi_layout {
    int size, unit_count;
    int position; /* This member's, in the ring. */
    /* The member at each position, and each unit's first position. Both are NULL if each member is
     * a unit, and its position is its index. */
    int *members, *starts;
};

/* `hosts` identifies each member's host. Returns a layout from malloc, or NULL. */
struct ppi_layout *ppi_layout_create(const uint64_t *hosts, int size, int index);

static inline struct ppi_layout ppi_flat_layout(int size, int index)
{
    return (struct ppi_layout){size, size, .position = index};
}

/* A position counts round the ring, so it may be negative or past the end. */
static inline int ppi_layout_wrap(const struct ppi_layout *layout, int position)
{
    return (position % layout->size + layout->size) % layout->size;
}

static inline int ppi_layout_member(const struct ppi_layout *layout, int position)
{
    position = ppi_layout_wrap(layout, position);
    return layout->members ? layout->members[position] : position;
}

/* `unit` may be `unit_count`, whose start is the end of the ring. */
static inline int ppi_layout_start(const struct ppi_layout *layout, int unit)
{
    return layout->starts ? layout->starts[unit] : unit;
}

int ppi_layout_position(const struct ppi_layout *layout, int member);
int ppi_layout_unit(const struct ppi_layout *layout, int position);
