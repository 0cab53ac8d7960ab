/* The collective messages that find no running operation. */
#pragma once

#include "core/collectives/records.h"

/* Acts on the message, answers it with an abort notice, stores a copy for later, or drops it. */
void ppi_unexpected_take(struct ppi_peer *peer, const struct ppi_collective_message *message);
/* Moves the stored messages of an operation that is beginning to its `unread`. */
void ppi_unexpected_claim(struct ppi_collective *operation);

/* Looks at the stored messages again, because the slot's group has opened, failed or closed. */
void ppi_unexpected_review(pp_port *lane, struct ppi_group_slot *slot);
/* The same for all of the lane's slots, because the port is closing. */
void ppi_unexpected_review_all(pp_port *lane);
/* Frees what a connected peer that is being freed has left. */
void ppi_unexpected_forget(struct ppi_peer *peer);
