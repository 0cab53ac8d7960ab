/* Takes a rank through the meeting, to a tree that is whole and watched. */
#include "bootstrap/exchange/exchange.h"

#include <stdio.h>
#include <stdlib.h>

#include "bootstrap/exchange/allgather.h"
#include "bootstrap/membership/detector.h"
#include "bootstrap/membership/thread.h"

static pp_status share_listings(struct ppi_tree *tree, const struct ppi_boot_contact *mine,
                                uint64_t deadline)
{
    struct ppi_boot_contact *listings = calloc((size_t)tree->size, sizeof *mine);
    pp_status status = listings ? ppi_tree_allgather(tree, mine, listings, sizeof *mine, deadline)
                                : ppi_out_of_memory("the job's addresses");
    if (status == PP_OK)
        status = ppi_guard_prepare(tree, listings);
    free(listings);
    return status;
}

pp_status ppi_exchange_contacts(struct ppi_tree *tree, const struct ppi_root *meeting, int listener)
{
    struct ppi_boot_contact listing;
    pp_status status = listener >= 0 ? ppi_exchange_as_root(tree, meeting, listener, &listing)
                                     : ppi_exchange_as_non_root(tree, meeting, &listing);
    if (status == PP_OK)
        status = share_listings(tree, &listing, meeting->deadline + PPI_TREE_GRACE);
    ppi_inquiry_end(&tree->inquiry);
    if (status == PP_OK)
        status = ppi_watcher_start(tree);
    return status == PP_OK ? PP_OK : ppi_tree_spread_failure(tree, status);
}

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
        /* Short runs are spelled out. */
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
