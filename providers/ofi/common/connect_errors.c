/* Tells a peer that is gone from one that may answer the next try. */
#include "providers/ofi/common/connect_errors.h"

#include <errno.h>

#include "base/error.h"
#include "providers/common/descriptor.h"
#include "system/descriptors.h"

void ppi_ofi_note_failure(struct ppi_ofi_findings *findings, int error)
{
    findings->was_refused |= error == ECONNREFUSED;
    findings->we_lack_files |= error == EMFILE;
    /* An address that nothing leads to says nothing either way. */
    findings->may_be_there |=
        error != ECONNREFUSED && error != EHOSTUNREACH && error != ENETUNREACH;
}

enum ppi_change_kind ppi_ofi_conclude(const struct ppi_ofi_findings *findings,
                                      const char *destination, const char *error_text,
                                      struct ppi_error *reason)
{
    if (findings->we_lack_files) {
        ppi_error_set(reason, "this rank cannot connect to it: %s", ppi_errno_text(EMFILE).text);
    } else if (findings->peer_lacks_files) {
        ppi_error_set(reason, PPI_PEER_HAS_NO_FILES);
    } else if (findings->was_refused && !findings->may_be_there) {
        ppi_error_set(reason,
                      "it is not listening at %s: its process has ended, or a firewall is in the "
                      "way (see PP_PORT_RANGE)",
                      destination);
    } else {
        ppi_error_set(reason, "%s: %s", destination, error_text);
        return findings->was_declined ? PPI_LINK_DECLINED : PPI_LINK_DOWN;
    }
    return PPI_LINK_GONE;
}
