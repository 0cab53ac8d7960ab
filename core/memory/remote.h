/* The contents of a pp_remote. The checksum detects corruption, but only the owner knows whether
 * the region still exists. */
#pragma once

#include <parcelport.h>

#include "core/interfaces/wire.h"

/* The bits of `traits`, besides PP_READ and PP_WRITE. */
enum { PPI_TAKES_SIGNALS = 4, PPI_IS_SHARED = 8 };

/* The start of a pp_remote, whose remaining bytes are zeros. */
struct ppi_remote {
    /* An id is random, so only a process that was given the pp_remote can name the region. */
    uint64_t region;
    uint64_t size;
    uint32_t rank;
    uint16_t traits;
    uint16_t misalignment; /* The region's address modulo 8. */
    uint64_t job;          /* The id of the owner's job, in which `rank` is its rank. */
    uint64_t checksum;
};
static_assert(sizeof(struct ppi_remote) == 40, "wire format");

enum { PPI_REMOTE_WORDS = sizeof(struct ppi_remote) / sizeof(uint64_t) };

/* Each operation is a bijection, so a change in any single word always changes the checksum. */
static inline uint64_t ppi_remote_checksum(const pp_remote *remote)
{
    const uint64_t *words = remote->opaque, odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t a = words[0] * odd, b = (words[1] + 1) * (odd << 2 | 1), c = words[2] * (odd << 4 | 1);
    return a ^ (b << 21 | b >> 43) ^ (c << 42 | c >> 22) ^ words[3];
}

static inline void ppi_remote_write(pp_remote *remote, const struct ppi_remote *fields)
{
    *remote = (pp_remote){{0}};
    memcpy(remote, fields, sizeof *fields);
    remote->opaque[PPI_REMOTE_WORDS - 1] = ppi_remote_checksum(remote);
}

/* Returns false if the pp_remote is corrupt. */
static inline bool ppi_remote_read(const pp_remote *remote, struct ppi_remote *fields)
{
    /* Every access pays for this check of the zeros, so it uses vectors and has no branch. */
    typedef uint64_t pair __attribute__((vector_size(16), aligned(8), may_alias));
    const pair *rest = (const pair *)&remote->opaque[PPI_REMOTE_WORDS + 1];
    pair any = {remote->opaque[PPI_REMOTE_WORDS]};
#pragma GCC unroll 16
    for (size_t i = 0; i < (sizeof *remote - sizeof *fields) / sizeof any; i++)
        any |= rest[i];
    /* Decoding word by word keeps the members in registers. */
    const uint64_t *words = remote->opaque;
    *fields = (struct ppi_remote){words[0],
                                  words[1],
                                  (uint32_t)words[2],
                                  (uint16_t)(words[2] >> 32),
                                  (uint16_t)(words[2] >> 48),
                                  words[3],
                                  words[4]};
    return (any[0] | any[1] | (fields->checksum ^ ppi_remote_checksum(remote))) == 0;
}

static inline bool ppi_is_within(uint64_t offset, uint64_t size, uint64_t whole)
{
    return offset <= whole && size <= whole - offset;
}
