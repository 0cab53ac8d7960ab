/* What a caller has found at a peer's addresses, while none of them has given it a link. */
#ifndef PPI_CONNECT_ERRORS_H
#define PPI_CONNECT_ERRORS_H

#include "base/error.h"
#include "core/interfaces/provider.h"

/* Each is true if it held at any of them. */
struct ppi_ofi_findings {
    bool was_refused, was_declined, may_be_there;
    bool we_lack_files, peer_lacks_files;
};

/* A connect has failed with this errno. libfabric's errors have the same numbers. */
void ppi_ofi_note_failure(struct ppi_ofi_findings *findings, int error);

/* Once all have failed, the last with `error_text`: sets the sentence, and says how the link ends.
 */
enum ppi_change_kind ppi_ofi_conclude(const struct ppi_ofi_findings *findings,
                                      const char *destination, const char *error_text,
                                      struct ppi_error *reason);

#endif
