/* A meeting at an address that every rank knows beforehand, with a secret that each has. */
#ifndef PPI_ROOT_H
#define PPI_ROOT_H

#include "bootstrap/launcher.h"
#include "bootstrap/tree.h"

pp_status ppi_meet_at_root(struct ppi_tree *tree, const struct ppi_launcher *launcher);

#endif
