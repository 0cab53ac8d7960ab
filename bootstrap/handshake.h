/* The calling side of the handshake, a step at a time. A door is the other side. */
#ifndef PPI_HANDSHAKE_H
#define PPI_HANDSHAKE_H

#include "bootstrap/channel.h"

struct ppi_handshake {
    enum { PPI_SAID_HELLO, PPI_PROVED, PPI_WELCOMED } stage;
    struct ppi_nonce nonces[2]; /* Ours, then the listener's. */
    bool loopback_only;         /* As the listener says of itself, once it has welcomed us. */
    int error; /* Not 0 if the last step has ended it. EPROTO: somebody else answered. */
};

/* Both fail only for a fault of this process. */

/* Once the socket can be written. If its connect failed, that is the error. */
pp_status ppi_handshake_begin(struct ppi_handshake *handshake, struct ppi_channel *channel,
                              const struct ppi_pass *pass);
pp_status ppi_handshake_take(struct ppi_handshake *handshake, struct ppi_channel *channel,
                             const struct ppi_pass *pass, const struct ppi_message *message);

#endif
