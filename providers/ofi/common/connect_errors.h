/* Tells the core what a failure to make a link means. */
#pragma once

#include "core/interfaces/provider.h"
#include "system/net/race.h"

/* Returns how a link ends whose race is lost. With PPI_LINK_GONE it puts the reason in `error`, and
 * otherwise it leaves `error` alone. */
enum ppi_change_kind ppi_ofi_conclude(const struct ppi_race *race, const char *destination,
                                      struct ppi_error *error);
