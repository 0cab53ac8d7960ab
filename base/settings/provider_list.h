/* The value of the setting `provider`: which providers a rank may use.
 *
 * A provider is known here only by its name, and by its index in the build's list, which is in
 * order of preference. The first provider carries a rank's parcels to itself, and is always
 * allowed. */
#pragma once

#include <stdbool.h>

enum { PPI_MAX_PROVIDERS = 8, PPI_OFI_NAME_SIZE = 32 };

extern const char *const ppi_provider_names[]; /* By index. */
extern const int ppi_provider_count;
/* The mask that `auto` stands for: every provider that needs no NAME after its own. */
extern const unsigned ppi_auto_providers;

struct ppi_provider_list {
    unsigned mask; /* Has the bit 1 << index for each provider that is allowed. */
    bool is_auto;
    char ofi_name[PPI_OFI_NAME_SIZE]; /* The NAME of `ofi:NAME`, in lower case, then zeros. */
};

struct ppi_provider_text {
    char text[64 + PPI_OFI_NAME_SIZE];
};

static inline bool ppi_provider_is_listed(const struct ppi_provider_list *list, int index)
{
    return list->mask & 1U << index;
}

/* Returns NULL on success, or else a description of what the text should have been. */
const char *ppi_provider_list_parse(const char *text, struct ppi_provider_list *list);
/* One provider as a user would write it, such as `tcp`, `ofi:efa` or, if unlisted, `ofi:NAME`. */
struct ppi_provider_text ppi_provider_text(const struct ppi_provider_list *list, int index);
/* The whole list as a user would write it, with `auto` spelled out. */
struct ppi_provider_text ppi_provider_list_text(const struct ppi_provider_list *list);
