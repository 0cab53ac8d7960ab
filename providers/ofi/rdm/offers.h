/* The providers of libfabric that `ofi:NAME` can run on. */
#ifndef PPI_RDM_OFFERS_H
#define PPI_RDM_OFFERS_H

#include "providers/ofi/common/library.h"

/* Those that libfabric gives for `name`, or with NULL, all. NULL if there are none. Free them with
 * `freeinfo`. */
struct fi_info *ppi_rdm_list_offers(const struct ppi_libfabric *library, const char *name);

/* Whether no offer before it in the list is of the same provider. */
bool ppi_rdm_is_first_offer(const struct fi_info *offers, const struct fi_info *offer);

#endif
