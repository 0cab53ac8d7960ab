/* A simulated rank: the real core, on simulated rails and the virtual clock. */
#pragma once

#include "core/link/routes/address_table.h"
#include "tests/sim/network.h"

/* Like pp_open, with SIM_LANES lanes. Open all ranks before any starts. */
pp_port *rank_open(struct network *network, int rank, const char *settings);
/* Points the address table at a plain array, in which each rank fills its own contact. */
void rank_share_entries(struct ppi_address_table *table, uint8_t *entries, int rank);
void rank_start(pp_port *port, int rank, int size);
/* Starts the background thread of a running rank, as a fiber. The thread must be stopped before the
 * port closes, which rank_close does. Stopping it twice is harmless. */
void rank_start_background(pp_port *port);
void rank_stop_background(pp_port *port);
void rank_close(pp_port *port);
/* Frees a port that is closed, or that never started. */
void rank_free(pp_port *port);
bool rank_has_given_up_on(const pp_port *port, int other);

/* Waits until the lane has had an event or is woken: either in pp_wait, or with pp_arm as an event
 * loop does. */
pp_status rank_wait(pp_port *lane);

uint64_t rank_counter(const pp_port *port, const char *name);

/* Fails the run unless the status is PP_OK. */
#define world_ok(call) rank_expect_ok(call, #call)
void rank_expect_ok(pp_status status, const char *call);
