/* Lists the libfabric providers that `ofi:NAME` can run on. An offer is one fi_info. */
#pragma once

#include "providers/ofi/common/library.h"

/* Returns libfabric's offers for `name`, or for every provider if `name` is NULL. Returns NULL if
 * there are none. Free the list with `freeinfo`. */
struct fi_info *ppi_rdm_list_offers(const struct ppi_libfabric *library, const char *name);

/* Whether `offer` is the first of its provider in the list. */
bool ppi_rdm_is_first_offer(const struct fi_info *offers, const struct fi_info *offer);
