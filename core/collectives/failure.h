/* The failure of a group: from some collective on, all of its collectives fail on every member. */
#pragma once

#include "core/collectives/records.h"

/* Fails the collectives from that sequence number on, and tells the members that may be waiting for
 * this member. An earlier failure stands. */
void ppi_group_fail(pp_group *group, uint32_t from, const struct ppi_abort *abort);
/* ppi_group_fail for all that have not ended. */
void ppi_group_fail_all(pp_group *group, const struct ppi_abort *abort);
/* Sends the abort notices, if the failure was only recorded so far. */
void ppi_group_announce_failure(pp_group *group);
/* Fails the group for an abort notice from the member with that index, or rejects the notice. */
void ppi_group_take_notice(pp_group *group, int sender,
                           const struct ppi_collective_message *notice);
/* Sends a message at once, unless this port has stopped talking to the peer. The peer is lost if
 * memory has run out. */
void ppi_notice_send(struct ppi_peer *peer, const struct ppi_envelope *envelope, pp_chunk data);
void ppi_abort_notice_send(struct ppi_peer *peer, struct ppi_envelope envelope,
                           const struct ppi_abort *abort);
/* ppi_abort_notice_send for the group's own failure. */
void ppi_group_send_notice(const pp_group *group, struct ppi_peer *peer);

/* Fails a running operation. The status is PP_ERR_PEER_LOST for the member `blamed`,
 * PP_ERR_ARGUMENT for the operation's `mismatch`, or PP_ERR_MEMORY or PP_ERR_CANCELED for this
 * member's own fault. */
void ppi_collective_fail(struct ppi_collective *operation, pp_status status, int blamed);
/* Fails a running operation at the end of its timeout, or else of its grace period. */
void ppi_collective_fail_late(struct ppi_collective *operation, bool has_timed_out);
/* Returns a member that a running operation waits for, or -1. */
int ppi_collective_awaited(const struct ppi_collective *operation);

/* These two set the thread's last error, and return the status for the program. */
pp_status ppi_group_explain(const pp_group *group, const char *caller);
pp_status ppi_collective_explain(const struct ppi_collective *operation);

/* No more messages will come from the peer. It runs no callback, and may be called more than once.
 */
void ppi_groups_note_departure(struct ppi_peer *peer);
/* Fails the collectives that the group has yet to post, because that member has departed. */
void ppi_group_note_departure(pp_group *group, int index);
