/* A proof is an HMAC-SHA-256 of the hello and the prover's role, cut to 128 bits. */
#include "providers/common/proof.h"

#include <openssl/crypto.h>

bool ppi_proof_make(const struct ppi_token *token, const struct ppi_hello *hello,
                    enum ppi_link_role role, struct ppi_proof *proof)
{
    struct ppi_key key = {{[31] = (uint8_t)role}};
    memcpy(key.bytes, token->bytes, sizeof token->bytes);
    memcpy(proof->bytes, ppi_sign(&key, "link", hello, sizeof *hello).bytes, sizeof proof->bytes);
    return true;
}

bool ppi_proof_holds(const struct ppi_token *token, const struct ppi_hello *hello,
                     enum ppi_link_role role, const struct ppi_proof *proof)
{
    struct ppi_proof expected;
    return ppi_proof_make(token, hello, role, &expected) &&
           CRYPTO_memcmp(expected.bytes, proof->bytes, sizeof proof->bytes) == 0;
}
