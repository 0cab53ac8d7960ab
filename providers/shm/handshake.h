/* The steps that follow a connector's greeting, in order. On failure each returns false, with errno
 * set. EAGAIN means that the message has not arrived yet. */
#pragma once

#include "providers/shm/shm.h"

bool ppi_shm_send_answer(struct ppi_shm_link *link);
/* Completes the connector's end. */
bool ppi_shm_receive_answer(struct ppi_shm_link *link);
/* Completes the listener's end. */
bool ppi_shm_receive_doorbell(struct ppi_shm_link *link);
