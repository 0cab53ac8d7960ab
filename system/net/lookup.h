/* Resolves the names of a host list on a thread of its own, for an owner that must not block. */
#pragma once

#include <stdatomic.h>

#include "system/ip.h"

enum { PPI_MOST_LOOKED_UP = 32 };

struct ppi_lookup {
    int fd; /* Turns readable when the look-up is done. */
    atomic_bool is_done;
    atomic_int holders;
    uint64_t deadline;
    /* These three are valid once the look-up is done. */
    int error; /* 0, or an error of getaddrinfo. */
    size_t count;
    union ppi_endpoint addresses[PPI_MOST_LOOKED_UP];
    char list[];
};

/* Returns NULL, with errno set, if memory, descriptors or threads have run out. */
struct ppi_lookup *ppi_lookup_begin(const char *list, uint64_t deadline);
/* Does not wait for the resolver, and accepts NULL. */
void ppi_lookup_drop(struct ppi_lookup *lookup);
