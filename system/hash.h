/* A hash that gives the same result on every host. It is not cryptographic. */
#pragma once

#include <stdint.h>

/* FNV-1a. */
static inline uint64_t ppi_hash(const char *text)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *text; text++)
        hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
    return hash;
}
