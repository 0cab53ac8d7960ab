/* How each end of a new link shows that it belongs to the job. The token itself never travels, as a
 * connect may reach a stranger who now has the address. */
#ifndef PPI_PROOF_H
#define PPI_PROOF_H

#include "core/interfaces/wire.h"
#include "system/net/auth.h"

struct ppi_token {
    uint8_t bytes[16];
};

/* The first thing that travels on a link. Fits the 55 bytes that verbs carries with a connect. */
struct ppi_request {
    struct ppi_hello hello;
    struct ppi_proof proof;
};
static_assert(sizeof(struct ppi_request) == 32, "wire format");

/* A listener keeps so many connections that have yet to send a request, each for so long. A rank of
 * ours that is dropped calls again. */
enum { PPI_MOST_STRANGERS = 64 };
#define PPI_GREETING_TIME (3 * PPI_SECOND)

/* The last is for each message, on a provider that takes messages from anyone. */
enum ppi_link_role { PPI_CALLER, PPI_ANSWERER, PPI_SENDER };

/* False if libcrypto failed. */
bool ppi_proof_make(const struct ppi_token *token, const struct ppi_hello *hello,
                    enum ppi_link_role role, struct ppi_proof *proof);
bool ppi_proof_holds(const struct ppi_token *token, const struct ppi_hello *hello,
                     enum ppi_link_role role, const struct ppi_proof *proof);

#endif
