/* Writes a set of ranks as ranges, and cuts a long list short. */
#include "bootstrap/launchers/rank_list.h"

#include <stdio.h>

struct ppi_ranks_text ppi_missing_ranks_text(const bool *present, int size)
{
    char list[200] = "";
    size_t at = 0;
    int listed = 0, unlisted = 0;
    for (int first = 0; first < size; first++) {
        if (present[first])
            continue;
        int last = first;
        while (last + 1 < size && !present[last + 1])
            last++;
        /* A run of up to three ranks is listed rank by rank. */
        if (last - first < 3)
            last = first;
        bool fits = at + sizeof ", 16777215-16777215" <= sizeof list;
        *(fits ? &listed : &unlisted) += last - first + 1;
        if (fits)
            at += (size_t)snprintf(list + at, sizeof list - at, "%s%d", at ? ", " : "", first);
        if (fits && last > first)
            at += (size_t)snprintf(list + at, sizeof list - at, "-%d", last);
        first = last;
    }
    struct ppi_ranks_text out;
    if (unlisted)
        snprintf(out.text, sizeof out.text, "ranks %s and %d more", list, unlisted);
    else
        snprintf(out.text, sizeof out.text, "rank%s %s", listed > 1 ? "s" : "", list);
    return out;
}
