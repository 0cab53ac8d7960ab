/* What the installed libfabric offers to `provider=ofi:NAME`. */
#pragma once

#include "base/settings/settings.h"
#include "json.h"

enum { MOST_FABRICS = 32 };

struct fabrics {
    char version[16]; /* Empty if libfabric is missing. */
    char names[MOST_FABRICS][PPI_OFI_NAME_SIZE];
    size_t count;
};

/* `fabrics` must start as zeros. */
void find_fabrics(const struct ppi_settings *settings, struct fabrics *fabrics);
void print_fabrics(const struct fabrics *fabrics);
void write_fabrics(const struct fabrics *fabrics, struct json *json);
