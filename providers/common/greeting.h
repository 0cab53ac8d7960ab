/* Authenticates links. The connector sends a greeting with its proof, and the listener answers with
 * a proof of its own.
 *
 * fi_connect carries only one message each way, so there is no room for a challenge. Instead, the
 * listener's nonce is derived from the address that its rail published, under a key that is fresh
 * for each job, and the connector's nonce is a counter that the listener accepts only once. A
 * recorded greeting is therefore useless at any other listener, and at the same listener again.
 *
 * The ranks of a job share one key. A connected peer is given a key of its own instead, which the
 * listener derives from its number for that peer. So no peer can greet in another's name. */
#pragma once

#include "core/interfaces/provider.h"
#include "system/net/auth.h"
#include "system/net/channel.h"

/* The first message on a link. It fits the 55 bytes that verbs carries with a connect. */
struct ppi_greeting {
    struct ppi_hello hello;
    uint64_t counter;
    struct ppi_proof proof;
};
static_assert(sizeof(struct ppi_greeting) == 40, "wire format");

/* The type of a channel's message that begins with a greeting. */
enum { PPI_GREETING_MESSAGE = PPI_FIRST_USER_MESSAGE };

/* How many connections a rail keeps whose greeting has yet to arrive. */
enum { PPI_RAIL_BACKLOG = 64 };

/* What the two ends of one link exchange. */
struct ppi_link_auth {
    struct ppi_greeting greeting;
    struct ppi_proof answer;
    uint64_t cookie; /* A secret of the two ends that no greeting or answer carries. */
};

/* A rail's state. Set the first three members, zero the rest, and free `filter` at the end. */
struct ppi_rail_auth {
    struct ppi_key token;
    uint32_t rank, lane;
    uint64_t last_counter;
    struct ppi_table filter;
};

/* The key with which the connected peer of that number greets a service rail that has `token`. */
struct ppi_key ppi_greeting_key_for(const struct ppi_key *token, uint32_t number);

/* For the connector: makes the greeting for the rail that published `address`, and the answer to
 * expect. All attempts of one link send the same greeting, so at most one of them is accepted.
 * `key` is that of the operation `connect`. */
struct ppi_link_auth ppi_greeting_make(struct ppi_rail_auth *auth, const struct ppi_hello *hello,
                                       const void *key, const void *address, size_t address_size);

/* For the listener: checks `link->greeting`, and fills in the answer to send. Returns 0, EPROTO if
 * the greeting is forged or is for another rail, or EAGAIN if its counter is not new. */
int ppi_greeting_check(struct ppi_rail_auth *auth, const struct ppi_rail *rail,
                       struct ppi_link_auth *link);
