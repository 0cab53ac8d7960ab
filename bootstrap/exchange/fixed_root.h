/* The address exchange for ranks that know the root's address and the job's secret beforehand. */
#ifndef PPI_BOOTSTRAP_FIXED_ROOT_H
#define PPI_BOOTSTRAP_FIXED_ROOT_H

#include "bootstrap/launchers/launcher.h"
#include "bootstrap/tree/tree.h"

pp_status ppi_exchange_at_fixed_root(struct ppi_tree *tree, const struct ppi_launcher *launcher);

#endif
