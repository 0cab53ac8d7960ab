/* Recursive doubling, which begins every collective and is the whole of a small one. It compares
 * the arguments of all members. If they differ, every member gets two that do in its `mismatch`. */
#pragma once

#include "core/collectives/records.h"

/* Sends what can be sent, and reads the operation's `unread` messages. On failure, returns the
 * status of ppi_member_reach for the member in `awaited`. */
pp_status ppi_doubling_advance(struct ppi_collective *operation);
/* Reads a message if it is the awaited one, and otherwise returns false. */
bool ppi_doubling_take(struct ppi_collective *operation,
                       const struct ppi_collective_message *message);

/* Visits the members that this member exchanges messages with. */
bool ppi_doubling_visit_partners(pp_group *group, ppi_member_visitor visit);
