/* Ranks that offer the same addresses are on one host. */
#include "bootstrap/tree/contact_table.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

static int compare_addresses(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct ppi_ip));
}

/* Each rank puts first the address that it has seen work, so order says nothing of the host. */
static int compare_hosts(const struct ppi_boot_contact *a, const struct ppi_boot_contact *b)
{
    if (a->address_count != b->address_count)
        return a->address_count - b->address_count;
    struct ppi_ip sorted[2][PPI_CONTACT_ADDRESSES];
    const size_t count = a->address_count, size = count * sizeof(struct ppi_ip);
    qsort(memcpy(sorted[0], a->addresses, size), count, sizeof **sorted, compare_addresses);
    qsort(memcpy(sorted[1], b->addresses, size), count, sizeof **sorted, compare_addresses);
    return memcmp(sorted[0], sorted[1], size);
}

/* A host's latest rank comes first: the root, unlike the others, has seen no address work. */
static int compare_listings(const void *one, const void *other)
{
    const struct ppi_boot_contact *a = one, *b = other;
    const int order = compare_hosts(a, b);
    return order ? order : (a->place < b->place) - (a->place > b->place);
}

static bool opens_host(const struct ppi_boot_contact *listings, size_t index)
{
    return index == 0 || compare_hosts(&listings[index - 1], &listings[index]) != 0;
}

static pp_status fill(struct ppi_contact_table *atlas, struct ppi_boot_contact *listings,
                      size_t count)
{
    for (size_t rank = 0; rank < count; rank++) {
        const struct ppi_boot_contact *listing = &listings[rank];
        if (listing->rank != rank || listing->place >= count ||
            atlas->by_place[listing->place].port || listing->port == 0 ||
            listing->address_count == 0 || listing->address_count > PPI_CONTACT_ADDRESSES)
            return ppi_fail(PP_ERR_BOOTSTRAP, "rank %zu sent a malformed address", rank);
        atlas->by_place[listing->place] =
            (struct ppi_contact_table_entry){listing->rank, 0, listing->port};
        atlas->place_of_rank[rank] = listing->place;
    }
    qsort(listings, count, sizeof *listings, compare_listings);
    uint32_t hosts = 0;
    for (size_t i = 0; i < count; i++) {
        if (opens_host(listings, i))
            listings[hosts++] = listings[i];
        atlas->by_place[listings[i].place].host = hosts - 1;
    }
    atlas->host_count = hosts;
    if (!ppi_pack(&atlas->hosts, listings, hosts, sizeof *listings))
        return ppi_out_of_memory("the job's addresses");
    return PP_OK;
}

pp_status ppi_contact_table_make(struct ppi_contact_table *atlas, struct ppi_boot_contact *listings,
                                 size_t count)
{
    *atlas =
        (struct ppi_contact_table){.by_place = calloc(count, sizeof *atlas->by_place),
                                   .place_of_rank = calloc(count, sizeof *atlas->place_of_rank)};
    pp_status status = atlas->by_place && atlas->place_of_rank
                           ? fill(atlas, listings, count)
                           : ppi_out_of_memory("the job's addresses");
    if (status != PP_OK)
        ppi_contact_table_free(atlas);
    return status;
}

void ppi_contact_table_free(struct ppi_contact_table *atlas)
{
    free(atlas->by_place);
    free(atlas->place_of_rank);
    ppi_packed_free(&atlas->hosts);
    *atlas = (struct ppi_contact_table){0};
}

struct ppi_boot_contact ppi_contact_table_get(const struct ppi_contact_table *atlas, uint32_t place)
{
    const struct ppi_contact_table_entry *entry = &atlas->by_place[place];
    struct ppi_boot_contact listing;
    ppi_unpack(&atlas->hosts, entry->host, 0, sizeof listing, &listing);
    listing.rank = entry->rank;
    listing.place = place;
    listing.port = entry->port;
    return listing;
}

bool ppi_on_same_host(const struct ppi_contact_table *atlas, uint32_t place, uint32_t other)
{
    const uint32_t host = atlas->by_place[other].host;
    return host == atlas->by_place[place].host ||
           ppi_ip_is_loopback(ppi_contact_table_get(atlas, other).addresses[0]);
}
