/* Collective messages: sending one, and storing one that has come too early. */
#pragma once

#include "core/collectives/records.h"

/* Makes the link to a member, without which its death would go unnoticed. Returns PP_ERR_PEER_LOST
 * if the member takes no more messages, or PP_ERR_MEMORY. Leaves the thread's last error alone. */
pp_status ppi_member_reach(pp_group *group, int index, struct ppi_peer **peer);
/* Whether no more messages will come from the member. */
bool ppi_member_has_departed(const pp_group *group, int index);
/* Returns the index of the member with that number, or -1. */
int ppi_member_find(const pp_group *group, int number);

/* None of the next three functions blocks, and the peer must be active. `segment` is NULL unless
 * the message is one. This one copies the data. Returns false if memory has run out. */
bool ppi_collective_send(struct ppi_peer *peer, const struct ppi_envelope *envelope,
                         const struct ppi_segment *segment, pp_chunk data);
/* This one lets the message share a frame with segments that follow, where a frame costs a system
 * call. The caller then flushes the peer's burst. */
bool ppi_collective_send_ahead(struct ppi_peer *peer, const struct ppi_envelope *envelope,
                               pp_chunk data);
/* This one borrows the data until `done`, if the data goes by rendezvous. */
bool ppi_collective_offer(struct ppi_peer *peer, const struct ppi_envelope *envelope,
                          const struct ppi_segment *segment, pp_chunk data, pp_done done);

/* Returns false if the parcel is malformed. The message points into the parcel. */
bool ppi_collective_message_read(const pp_parcel *parcel, struct ppi_collective_message *message);
/* Returns a copy, or loses the peer and returns NULL. */
struct ppi_collective_message *
ppi_collective_message_store(struct ppi_peer *peer, const struct ppi_collective_message *message);
/* Frees a stored copy, and takes it off its list. Accepts NULL. */
void ppi_collective_message_free(pp_port *lane, struct ppi_collective_message *message);
void ppi_collective_messages_free(pp_port *lane, struct ppi_list *messages);

void ppi_collective_reject(struct ppi_peer *peer);
