/* Finds the byte offsets at which records differ, and reassembles a record. */
#include "base/packed.h"

#include <stdlib.h>
#include <string.h>

static size_t mark_differences(const uint8_t *records, size_t count, size_t size, uint8_t *marks)
{
    for (size_t index = 1; index < count; index++)
        for (size_t place = 0; place < size; place++)
            marks[place] |= records[index * size + place] ^ records[place];
    size_t marked = 0;
    for (size_t place = 0; place < size; place++)
        marked += marks[place] != 0;
    return marked;
}

static void fill(struct ppi_packed *packed, const uint8_t *records, size_t count, size_t size)
{
    packed->common = memcpy(packed->places + packed->place_count, records, size);
    uint8_t *own = packed->own = packed->common + size;
    for (size_t index = 0; index < count; index++)
        for (size_t i = 0; i < packed->place_count; i++)
            *own++ = records[index * size + packed->places[i]];
}

bool ppi_pack(struct ppi_packed *packed, const void *records, size_t count, size_t size)
{
    uint8_t *marks = calloc(size, 1);
    if (!marks)
        return false;
    const size_t marked = mark_differences(records, count, size, marks);
    *packed = (struct ppi_packed){.places = calloc(marked * (sizeof(uint32_t) + count) + size, 1)};
    if (packed->places) {
        for (uint32_t place = 0; place < size; place++)
            if (marks[place])
                packed->places[packed->place_count++] = place;
        fill(packed, records, count, size);
    }
    free(marks);
    return packed->places != NULL;
}

void ppi_unpack(const struct ppi_packed *packed, size_t index, size_t offset, size_t size, void *to)
{
    uint8_t *out = memcpy(to, packed->common + offset, size);
    const uint8_t *own = packed->own + index * packed->place_count;
    for (size_t i = 0; i < packed->place_count && packed->places[i] < offset + size; i++)
        if (packed->places[i] >= offset)
            out[packed->places[i] - offset] = own[i];
}

void ppi_packed_free(struct ppi_packed *packed)
{
    free(packed->places);
    *packed = (struct ppi_packed){0};
}
