/* The steps that follow a caller's request, in their order. Each returns false, with errno set, if
 * it fails. EAGAIN means that there is nothing to hear yet. */
#ifndef PPI_SHM_HANDSHAKE_H
#define PPI_SHM_HANDSHAKE_H

#include "providers/shm/shm.h"

bool ppi_shm_send_answer(struct ppi_shm_link *link);
/* After this the caller's end is ready, and after the next the answerer's. */
bool ppi_shm_receive_answer(struct ppi_shm_link *link);
bool ppi_shm_receive_doorbell(struct ppi_shm_link *link);

#endif
