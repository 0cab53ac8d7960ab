/* HMAC-SHA-256, as in RFC 2104. It works on any thread, even while the process exits. */
#ifndef PPI_HMAC_H
#define PPI_HMAC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PPI_HMAC_SIZE = 32, PPI_HMAC_MAX_KEY_SIZE = 64 };

/* False if libcrypto failed. */
bool ppi_hmac(const void *key, size_t key_size, const void *data, size_t size,
              uint8_t digest[PPI_HMAC_SIZE]);

#endif
