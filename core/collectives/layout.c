/* Sorts a group's members by host. The result depends on which members share a host, and not on
 * which hosts those are. */
#include "core/collectives/layout.h"

#include <stdlib.h>

struct place {
    uint64_t host;
    int member;
};

static int compare_places(const void *first, const void *second)
{
    const struct place *a = first, *b = second;
    return a->host != b->host ? (a->host > b->host) - (a->host < b->host) : a->member - b->member;
}

/* Replaces each host with the index of the host's first member, and sorts by that. */
static void sort_places(struct place *places, size_t count)
{
    qsort(places, count, sizeof *places, compare_places);
    struct place first = places[0];
    for (size_t i = 0; i < count; i++) {
        if (places[i].host != first.host)
            first = places[i];
        places[i].host = (uint64_t)first.member;
    }
    qsort(places, count, sizeof *places, compare_places);
}

struct ppi_layout *ppi_layout_create(const uint64_t *hosts, int size, int index)
{
    const size_t count = (size_t)size;
    struct place *places = malloc(count * sizeof *places);
    struct ppi_layout *layout =
        places ? malloc(sizeof *layout + (2 * count + 1) * sizeof(int)) : NULL;
    if (!layout) {
        free(places);
        return NULL;
    }
    for (int i = 0; i < size; i++)
        places[i] = (struct place){hosts[i], i};
    sort_places(places, count);
    int *members = (int *)(layout + 1);
    *layout = (struct ppi_layout){size, .members = members, .starts = members + count};
    for (int i = 0; i < size; i++) {
        members[i] = places[i].member;
        if (i == 0 || places[i].host != places[i - 1].host)
            layout->starts[layout->unit_count++] = i;
    }
    layout->starts[layout->unit_count] = size;
    layout->position = ppi_layout_position(layout, index);
    if (layout->unit_count == 1)
        *layout = ppi_flat_layout(size, index);
    free(places);
    return layout;
}

int ppi_layout_position(const struct ppi_layout *layout, int member)
{
    int position = layout->members ? 0 : member;
    while (ppi_layout_member(layout, position) != member)
        position++;
    return position;
}

int ppi_layout_unit(const struct ppi_layout *layout, int position)
{
    int unit = layout->starts ? 0 : position;
    while (ppi_layout_start(layout, unit + 1) <= position)
        unit++;
    return unit;
}
