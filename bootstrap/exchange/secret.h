/* Finds the secret that the ranks of a job share. */
#ifndef PPI_BOOTSTRAP_SECRET_H
#define PPI_BOOTSTRAP_SECRET_H

#include "base/settings/settings.h"
#include "system/net/auth.h"

/* Derives a key from the `secret` setting, or else from the user's secret file, which is created on
 * first use. */
pp_status ppi_secret_load(const struct ppi_settings *settings, struct ppi_key *secret);

#endif
