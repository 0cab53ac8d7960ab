/* Turns processes into a job, and keeps track of which ranks are still in the job. None of this
 * uses a provider: it runs over TCP connections of its own.
 *
 *   launchers/   finds out what started this process, and so its rank and the job's size
 *   exchange/    the address exchange, by which every rank learns every other rank's address
 *   tree/        the connections that the exchange leaves behind, and aborts
 *   membership/  the failure detector, which monitor.c runs on a thread */
#pragma once

#include <parcelport.h>

#include "base/log.h"
#include "base/lost_ranks.h"
#include "base/settings/settings.h"
#include "system/evidence.h"

enum { PPI_BOOTSTRAP_TOKEN_SIZE = 32 };

struct ppi_bootstrap;

struct ppi_identity {
    int rank, size;
    /* The secret with which the providers authenticate their links. It is new for each start. */
    uint8_t token[PPI_BOOTSTRAP_TOKEN_SIZE];
    struct ppi_lost_ranks *lost_ranks; /* NULL in a job of one rank. */
    struct ppi_other_hosts other_hosts;
    bool is_behind_nat;
};

/* For pp_open: checks the settings whose syntax only this folder knows. Opens no connection. */
pp_status ppi_bootstrap_check(const struct ppi_settings *settings);

/* Finds the launcher and joins its job. With no launcher, the job is this one process. `settings`
 * must stay valid until the last allgather has returned. */
pp_status ppi_bootstrap_join(const struct ppi_settings *settings, const struct ppi_log *log,
                             struct ppi_bootstrap **bootstrap, struct ppi_identity *identity);
/* For pp_start_with: joins a job through the program's own allgather, which is called once. */
pp_status ppi_bootstrap_adopt(const struct ppi_settings *settings, const struct ppi_log *log,
                              int rank, int size, pp_exchange exchange, void *user,
                              struct ppi_bootstrap **bootstrap, struct ppi_identity *identity);

/* Collective: every rank makes the same calls with the same sizes. `everyones` is in rank order. */
pp_status ppi_bootstrap_allgather(struct ppi_bootstrap *bootstrap, const void *mine,
                                  void *everyones, size_t size);

/* Ends every rank of the job. With NULL, before a job has been joined, it asks the launcher to. */
_Noreturn void ppi_bootstrap_abort(struct ppi_bootstrap *bootstrap, int exit_code);

/* Starts failure detection. Call this after the last allgather. From then on, a thread adds each
 * lost rank to the identity's `lost_ranks`. */
void ppi_bootstrap_monitor(struct ppi_bootstrap *bootstrap);
/* This rank's pp_start has failed, so this rank is lost to the other ranks. */
void ppi_bootstrap_give_up(struct ppi_bootstrap *bootstrap, const char *reason);

/* This rank leaves the job by itself, so this rank is lost to the other ranks. */
void ppi_bootstrap_note_leaving(struct ppi_bootstrap *bootstrap);

/* Any thread may call the next three. */

/* Every rank will learn that `peer` is lost. */
void ppi_bootstrap_expel(struct ppi_bootstrap *bootstrap, int peer);

/* Finds out, in the background, whether `peer` has exited or is unreachable. */
void ppi_bootstrap_suspect(struct ppi_bootstrap *bootstrap, int peer);
/* A lane has given up on `peer`, and has yet to tell the program. Every rank will learn of the loss
 * of either `peer` or this rank. If the job is being aborted, this function does not return. */
void ppi_bootstrap_note_loss(struct ppi_bootstrap *bootstrap, int peer, bool is_own_fault);

/* The lanes have closed. No loss is reported to them once this function returns. Accepts NULL. */
void ppi_bootstrap_note_closed(struct ppi_bootstrap *bootstrap);
/* Frees `bootstrap`. If failure detection is on, it first waits until every other rank has called
 * this function or is lost. If the thread is interrupted meanwhile, this rank leaves instead.
 * Accepts NULL. */
void ppi_bootstrap_leave(struct ppi_bootstrap *bootstrap);
