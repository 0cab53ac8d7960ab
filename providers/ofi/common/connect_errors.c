/* Tells a peer that is gone from a peer that may answer the next try. */
#include "providers/ofi/common/connect_errors.h"

#include <errno.h>

#include "providers/common/descriptor.h"
#include "system/descriptors.h"

/* Whether some address had no listener, and every other address leads nowhere. */
static bool is_not_listening(const struct ppi_race *race)
{
    bool was_refused = false;
    PPI_EACH (const struct ppi_candidate, candidate, &race->candidates) {
        const enum ppi_connect_error kind = ppi_connect_error_kind(candidate->error);
        if (kind < PPI_NO_ROUTE)
            return false;
        was_refused |= kind > PPI_NO_ROUTE;
    }
    return was_refused;
}

enum ppi_change_kind ppi_ofi_conclude(const struct ppi_race *race, const char *destination,
                                      struct ppi_error *error)
{
    if (ppi_race_has_error(race, EMFILE))
        ppi_error_set(error, "this rank cannot connect to it: %s", ppi_errno_text(EMFILE).text);
    else if (ppi_race_has_error(race, EREMOTEIO))
        ppi_error_set(error, PPI_PEER_HAS_NO_FILES);
    else if (is_not_listening(race))
        ppi_error_set(error,
                      "it is not listening at %s: its process has ended, or a firewall is in the "
                      "way (see PP_PORT_RANGE)",
                      destination);
    else
        return ppi_race_has_error(race, EAGAIN) ? PPI_LINK_DECLINED : PPI_LINK_DOWN;
    return PPI_LINK_GONE;
}
