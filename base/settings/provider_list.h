/* The value of the setting `provider`. */
#ifndef PPI_PROVIDER_LIST_H
#define PPI_PROVIDER_LIST_H

#include <stdbool.h>

/* In order of preference. */
enum ppi_provider_id { PPI_SELF, PPI_SHM, PPI_VERBS, PPI_OFI, PPI_TCP, PPI_PROVIDER_COUNT };

/* By id, then NULL. */
extern const char *const ppi_provider_names[];

enum { PPI_OFI_NAME_SIZE = 32 };

struct ppi_provider_list {
    unsigned ids; /* A mask of 1 << id. A rank always reaches itself, so self is always there. */
    bool is_auto; /* Every id but PPI_OFI. */
    char ofi_name[PPI_OFI_NAME_SIZE]; /* The NAME of `ofi:NAME`, in lower case, then zeros. */
};

struct ppi_provider_text {
    char text[32 + PPI_OFI_NAME_SIZE];
};

/* Returns NULL, or what the text should have been. */
const char *ppi_provider_list_parse(const char *text, struct ppi_provider_list *list);
/* As a user would write it, with `auto` spelled out. The list may have come from another rank. */
struct ppi_provider_text ppi_provider_list_text(const struct ppi_provider_list *list);

#endif
