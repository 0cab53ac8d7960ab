/* The address exchange for jobs whose launcher, or whose program, can broadcast a message. Rank 0
 * publishes its address and a new secret that way, so the user has to set neither. */
#ifndef PPI_BOOTSTRAP_PUBLISHED_ROOT_H
#define PPI_BOOTSTRAP_PUBLISHED_ROOT_H

#include "bootstrap/launchers/process_manager.h"
#include "bootstrap/tree/tree.h"

pp_status ppi_exchange_through_launcher(struct ppi_tree *tree,
                                        const struct ppi_process_manager *manager);
/* `exchange` is the allgather that the program gave to pp_start_with. */
pp_status ppi_exchange_through_program(struct ppi_tree *tree, pp_exchange exchange, void *user);
/* For a rank that is out of memory. Takes part in the program's allgather if at all possible, so
 * that the other ranks fail instead of hanging. Returns PP_ERR_MEMORY. */
pp_status ppi_decline_exchange(int rank, int size, pp_exchange exchange, void *user);

#endif
