/* Writes a set of ranks as ranges, and cuts a long list short. */
#include "bootstrap/launchers/rank_list.h"

/* A list of this length takes no more ranges. */
enum { LONGEST_LIST = 181 };

struct ppi_line ppi_missing_ranks_text(const bool *present, int size)
{
    struct ppi_line list = {0}, out = {0};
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
        bool fits = list.length < LONGEST_LIST;
        *(fits ? &listed : &unlisted) += last - first + 1;
        if (fits)
            ppi_line_add(&list, "%s%d", list.length ? ", " : "", first);
        if (fits && last > first)
            ppi_line_add(&list, "-%d", last);
        first = last;
    }
    if (unlisted)
        ppi_line_add(&out, "ranks %s and %d more", list.text, unlisted);
    else
        ppi_line_add(&out, "rank%s %s", listed > 1 ? "s" : "", list.text);
    return out;
}
