/* The eager protocol: a packed payload follows its announcement in pieces, under flow control, and
 * needs no answer. */
#pragma once

#include "core/parcels/send/payload.h"
#include "core/state/threads/completion.h"

/* Sends the announcement and the whole packed payload. Given a completion to hold back, it may send
 * long chunks zero-copy. After a failure nothing was sent. */
pp_status ppi_send_eager(struct ppi_peer *peer, struct ppi_packer *packer,
                         struct ppi_completion *completion);
