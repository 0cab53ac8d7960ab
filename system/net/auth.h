/* Authentication for start-up, lifelines and links: each end of a connection proves that it has a
 * shared key, and the key itself never travels. These functions work on any thread, even while the
 * process exits. */
#pragma once

#include <assert.h>

#include "base/table.h"

struct ppi_key {
    uint8_t bytes[32];
};

/* HMAC-SHA-256 (RFC 2104), with the string `purpose` and its NUL in front of the data. Each use has
 * a purpose of its own, so that the result of one use is worthless for any other. */
struct ppi_key ppi_sign(const struct ppi_key *key, const char *purpose, const void *data,
                        size_t size);
/* The first 64 bits of that signature. */
uint64_t ppi_sign_word(const struct ppi_key *key, const char *purpose, const void *data,
                       size_t size);

struct ppi_nonce {
    uint8_t bytes[16];
};

/* What both proofs of one connection cover. A proof cannot be replayed as long as one of these
 * holds: the listener's nonce is a fresh challenge, or the listener's nonce is fixed and the
 * connector's nonce is a counter that the listener passes through a replay filter. */
struct ppi_transcript {
    struct ppi_nonce listener, connector;
    uint8_t claim[16]; /* Who calls whom, in a form that the two ends agree on. */
};

struct ppi_proof {
    uint8_t bytes[16];
};

enum ppi_role { PPI_CONNECTOR, PPI_LISTENER };

struct ppi_proof ppi_prove(const struct ppi_key *key, enum ppi_role role,
                           const struct ppi_transcript *transcript);
/* Takes the same time wherever the proofs differ. */
bool ppi_proof_equal(struct ppi_proof a, struct ppi_proof b);

/* A replay filter is a table of the highest counter that each sender has used. This call records
 * the counter of a message whose proof is valid. It returns false if the sender has already used
 * this counter or a higher one, or if memory has run out. */
bool ppi_replay_filter_accept(struct ppi_table *filter, uint64_t sender, uint64_t counter);
