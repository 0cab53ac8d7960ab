/* Detects a path MTU black hole (RFC 2923): a pair of NICs between which small packets arrive and
 * large packets are dropped in silence, as when one switch is left without jumbo frames. Links on
 * such a pair come up, and stall at their first bulk data. */
#pragma once

#include "core/state/peer.h"

/* The link monitor is giving up the route's link, which has this status. Loses the peer if its
 * pairs have been nothing but black holes for `peer_timeout`. */
void ppi_black_hole_note_stall(struct ppi_route *route, enum ppi_link_status status);

/* Whether the pair is a black hole while another pair works. Such a pair gets no link. */
bool ppi_pair_is_avoided(const struct ppi_pair *pair);
