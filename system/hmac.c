/* Computes an HMAC with libcrypto's SHA-256 functions, which keep no state of their own. Its HMAC
 * and EVP functions crash once its exit handler has run, and connections are still made then. */
#include "system/hmac.h"

#include <assert.h>
#include <string.h>

#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

enum { INNER_PAD = 0x36, OUTER_PAD = 0x5c };

static bool hash(const uint8_t *key, size_t key_size, uint8_t pad, const void *data, size_t size,
                 uint8_t digest[PPI_HMAC_SIZE])
{
    uint8_t block[SHA256_CBLOCK];
    for (size_t i = 0; i < sizeof block; i++)
        block[i] = i < key_size ? key[i] ^ pad : pad;
    SHA256_CTX context;
    const bool is_done = SHA256_Init(&context) && SHA256_Update(&context, block, sizeof block) &&
                         SHA256_Update(&context, data, size) && SHA256_Final(digest, &context);
    explicit_bzero(block, sizeof block);
    explicit_bzero(&context, sizeof context);
    return is_done;
}

bool ppi_hmac(const void *key, size_t key_size, const void *data, size_t size,
              uint8_t digest[PPI_HMAC_SIZE])
{
    assert(key_size <= PPI_HMAC_MAX_KEY_SIZE);
    uint8_t inner[PPI_HMAC_SIZE];
    return hash(key, key_size, INNER_PAD, data, size, inner) &&
           hash(key, key_size, OUTER_PAD, inner, sizeof inner, digest);
}
