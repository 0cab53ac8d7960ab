/* Asynchronous errors: failures of accepted work that has no `done`. pp_quiesce or pp_close reports
 * them. */
#pragma once

#include "core/state/peer.h"

/* Logs and records that an access or a parcel to the peer has failed. */
void ppi_async_error_note(struct ppi_peer *peer, pp_status status);

/* Clears the records of all lanes. If there were failures, fails with the cause of one, and prefers
 * PP_ERR_ACCESS. The caller holds no lock, and the peers are not freed yet. */
pp_status ppi_async_error_take(const struct ppi_job *job);
