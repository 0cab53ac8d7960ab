/* Declares ranks lost, and floods the losses: each lifeline carries every loss that either end
 * knows of. A loss is final. */
#pragma once

#include "bootstrap/membership/state.h"

/* A cause that concerns a host applies to every rank of that host. If the loss is that of this rank
 * or this host, the job has gone on without it, so the other ranks or hosts are declared lost
 * instead. Does nothing for a rank that is lost already. */
void ppi_declare_lost(struct ppi_detector *detector, int rank, enum ppi_loss_cause cause);
/* The loss at `index`, in the order of declaration. */
struct ppi_loss_notice ppi_loss_notice_at(const struct ppi_detector *detector, uint32_t index);
/* Writes the error message that the program gets for a lost rank. */
void ppi_loss_explain(const struct ppi_detector *detector, int rank, struct ppi_error *reason);

/* Returns false if the message is malformed, or memory is short. */
bool ppi_loss_notices_receive(struct ppi_detector *detector, struct ppi_neighbour *sender,
                              const struct ppi_message *message);
/* Sends the losses that the neighbour has not been sent on its present connection. */
void ppi_loss_notices_send(struct ppi_detector *detector, struct ppi_neighbour *neighbour);
/* Tells the rank at the far end that it is lost, in case it still runs. */
void ppi_loss_notices_tell_lost_rank(const struct ppi_detector *detector,
                                     struct ppi_lifeline *lifeline);
