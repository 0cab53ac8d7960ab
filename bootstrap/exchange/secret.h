/* Finds the secret that the ranks of a job share. */
#pragma once

#include "base/settings/settings.h"
#include "system/net/auth.h"

/* Derives a key from the `secret` setting, or else from the user's secret file, which is created on
 * first use. */
pp_status ppi_secret_load(const struct ppi_settings *settings, struct ppi_key *secret);
/* The same for the setting `service_secret`. The key differs from a job's even if the text does
 * not. */
pp_status ppi_service_secret_load(const struct ppi_settings *settings, struct ppi_key *secret);
