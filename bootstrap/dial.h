/* Reaches one listener among the addresses that it may have, and checks who answered. */
#ifndef PPI_DIAL_H
#define PPI_DIAL_H

#include "bootstrap/channel.h"
#include "bootstrap/launchers/pprun.h"

struct ppi_dial {
    const char *who; /* For errors: "rank 0". */
    const char *whereabouts;
    struct ppi_pass pass;
    bool may_be_late; /* Else it is known to have listened, and a closed port is final. */
    uint64_t timeout; /* For errors. */
    uint64_t deadline;
    struct ppi_inquiry *inquiry; /* NULL, or what may end the wait early. */
};

struct ppi_connection {
    struct ppi_channel channel;
    struct ppi_ip near; /* This end's address. */
    bool loopback_only; /* As the listener says of itself. */
};

/* On success both ends have proved the key, and the listener awaits a request. */
pp_status ppi_dial(const struct ppi_dial *dial, struct ppi_connection *connection);

/* Sends the request, and expects an answer of just this type and size. Returns PP_AGAIN if the
 * listener dropped the connection to make room: dial again. Closes the channel unless PP_OK. */
pp_status ppi_dial_ask(const struct ppi_dial *dial, struct ppi_channel *channel,
                       enum ppi_message_type type, const void *request, size_t request_size,
                       enum ppi_message_type answer_type, void *answer, size_t answer_size);

#endif
