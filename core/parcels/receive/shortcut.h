/* A fast path for a parcel that came whole in one frame, and whose chunks a placer places. With
 * nothing ahead of it, such a parcel needs no arrival, which would cost more than copying its
 * bytes. */
#pragma once

#include "core/state/peer.h"

/* `packed` is the whole packed payload. Returns false if the parcel is left for the inbox, which
 * also detects a malformed parcel. If the placer deferred the parcel, `*context` is set to the
 * placer's context. May run callbacks. */
bool ppi_shortcut_take(struct ppi_peer *peer, const struct ppi_action *action,
                       const struct ppi_announcement *announced, const uint8_t *packed,
                       void **context);
