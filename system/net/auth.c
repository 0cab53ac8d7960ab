/* Computes signatures and proofs, and remembers which counters have been used.
 *
 * The HMAC is built from libcrypto's SHA-256 functions, which keep no global state and cannot fail.
 * libcrypto's own HMAC and EVP functions crash once its exit handler has run, and connections are
 * still made at that time. */
#include "system/net/auth.h"

#include <stdlib.h>
#include <string.h>

#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/crypto.h>
#include <openssl/sha.h>

enum { INNER_PAD = 0x36, OUTER_PAD = 0x5c };

static void begin_hash(SHA256_CTX *context, const struct ppi_key *key, uint8_t pad)
{
    uint8_t block[SHA256_CBLOCK];
    for (size_t i = 0; i < sizeof block; i++)
        block[i] = i < sizeof key->bytes ? key->bytes[i] ^ pad : pad;
    SHA256_Init(context);
    SHA256_Update(context, block, sizeof block);
    explicit_bzero(block, sizeof block);
}

struct ppi_key ppi_sign(const struct ppi_key *key, const char *purpose, const void *data,
                        size_t size)
{
    struct ppi_key digest;
    SHA256_CTX context;
    begin_hash(&context, key, INNER_PAD);
    SHA256_Update(&context, purpose, strlen(purpose) + 1);
    SHA256_Update(&context, data, size);
    SHA256_Final(digest.bytes, &context);
    begin_hash(&context, key, OUTER_PAD);
    SHA256_Update(&context, digest.bytes, sizeof digest.bytes);
    SHA256_Final(digest.bytes, &context);
    explicit_bzero(&context, sizeof context);
    return digest;
}

uint64_t ppi_sign_word(const struct ppi_key *key, const char *purpose, const void *data,
                       size_t size)
{
    uint64_t word;
    memcpy(&word, ppi_sign(key, purpose, data, size).bytes, sizeof word);
    return word;
}

struct ppi_proof ppi_prove(const struct ppi_key *key, enum ppi_role role,
                           const struct ppi_transcript *transcript)
{
    const char *purpose = role == PPI_CONNECTOR ? "connector" : "listener";
    struct ppi_proof proof;
    memcpy(&proof, ppi_sign(key, purpose, transcript, sizeof *transcript).bytes, sizeof proof);
    return proof;
}

bool ppi_proof_equal(struct ppi_proof a, struct ppi_proof b)
{
    return CRYPTO_memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

struct sender {
    struct ppi_entry entry;
    uint64_t highest_counter;
};

bool ppi_replay_filter_accept(struct ppi_table *filter, uint64_t sender, uint64_t counter)
{
    struct sender *known = ppi_table_find(filter, sender);
    if (!known)
        known = ppi_table_add_new(filter, sender, sizeof *known);
    if (!known || counter <= known->highest_counter)
        return false;
    known->highest_counter = counter;
    return true;
}
