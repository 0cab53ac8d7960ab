/* Mutual challenge-response authentication on a channel, for both ends, one message at a time.
 *
 *     connector -> listener   HELLO       wire version, the listener's label, the connector's nonce
 *     connector <- listener   CHALLENGE   the listener's nonce
 *     connector -> listener   PROOF       the connector's proof
 *     connector <- listener   WELCOME     the listener's proof
 *
 * The connector proves itself first, so that an unauthenticated connector receives nothing against
 * which it could test guesses of the secret. */
#pragma once

#include "system/net/auth.h"
#include "system/net/channel.h"

/* What a listener and its connectors share. */
struct ppi_credentials {
    uint32_t version;
    uint64_t label; /* It is public, and tells this listener from others at the same address. */
    struct ppi_key key;
};

/* Each state is named for the message that this end awaits. */
enum ppi_handshake_state {
    PPI_AWAITING_HELLO,
    PPI_AWAITING_CHALLENGE,
    PPI_AWAITING_PROOF,
    PPI_AWAITING_WELCOME,
    PPI_HANDSHAKE_DONE,
};

/* The listener's end starts as zeros, apart from `loopback_only`. */
struct ppi_handshake {
    enum ppi_handshake_state state;
    struct ppi_transcript transcript;
    uint32_t peer_version; /* Only the listener learns it. */
    bool loopback_only;    /* The listener is bound to loopback, so its job is on one host. */
};

/* Begins the connector's end, once the socket is writable. Returns 0 or an errno, which is the
 * error of the connect if that has failed. */
int ppi_handshake_begin(struct ppi_handshake *handshake, struct ppi_channel *channel,
                        const struct ppi_credentials *credentials);

/* Handles the peer's message, and sends the next one. Returns 0, or an errno that ends the
 * handshake. These three are the handshake's own:
 *
 *     EPROTO            The peer is some other program, or has or wants another label.
 *     EPROTONOSUPPORT   The connector has another wire version.
 *     EKEYREJECTED      The connector has another key. */
int ppi_handshake_step(struct ppi_handshake *handshake, struct ppi_channel *channel,
                       const struct ppi_credentials *credentials,
                       const struct ppi_message *message);
