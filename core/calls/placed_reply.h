/* Replies that have a placer, or keep no order. */
#pragma once

#include "core/state/peer.h"

/* The `for_call` of PPI_REPLY. */
const struct ppi_action *ppi_reply_action_for(const struct ppi_peer *peer, pp_call_id id);
/* Makes the job's variants of PPI_REPLY, once that action has its final handler. */
void ppi_reply_actions_init(struct ppi_actions *actions);
