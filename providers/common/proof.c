/* A proof is an HMAC-SHA-256 of the hello and the prover's role, cut to 128 bits. */
#include "providers/common/proof.h"

#include <openssl/crypto.h>

#include "system/hmac.h"

bool ppi_proof_make(const struct ppi_token *token, const struct ppi_hello *hello,
                    enum ppi_role role, struct ppi_proof *proof)
{
    uint8_t message[sizeof *hello + 1], digest[PPI_HMAC_SIZE];
    memcpy(message, hello, sizeof *hello);
    message[sizeof *hello] = (uint8_t)role;
    if (!ppi_hmac(token->bytes, sizeof token->bytes, message, sizeof message, digest))
        return false;
    memcpy(proof->bytes, digest, sizeof proof->bytes);
    return true;
}

bool ppi_proof_holds(const struct ppi_token *token, const struct ppi_hello *hello,
                     enum ppi_role role, const struct ppi_proof *proof)
{
    struct ppi_proof expected;
    return ppi_proof_make(token, hello, role, &expected) &&
           CRYPTO_memcmp(expected.bytes, proof->bytes, sizeof proof->bytes) == 0;
}
