/* Who am I, and where are the others: a job's ranks before any parcel exists. */
#ifndef PPI_BOOTSTRAP_H
#define PPI_BOOTSTRAP_H

#include <parcelport.h>

#include "base/log.h"
#include "base/settings/settings.h"

/* What both ends of every link prove when it is made. Fresh for each pp_start. */
enum { PPI_BOOTSTRAP_TOKEN_SIZE = 32 };

struct ppi_bootstrap;

struct ppi_identity {
    int rank, size;
    uint8_t token[PPI_BOOTSTRAP_TOKEN_SIZE];
};

/* Checks, for pp_open, the settings that only bootstrap can read. Contacts nobody. */
pp_status ppi_bootstrap_check(const struct ppi_settings *settings);

/* Finds the launcher and joins its job; with none, the job is this one process. `settings` and
 * `log` outlive the last allgather. */
pp_status ppi_bootstrap_join(const struct ppi_settings *settings, const struct ppi_log *log,
                             struct ppi_bootstrap **bootstrap, struct ppi_identity *identity);

/* The same through the program's own allgather, for pp_start_with. It is called once. */
pp_status ppi_bootstrap_adopt(const struct ppi_settings *settings, const struct ppi_log *log,
                              int rank, int size, pp_exchange exchange, void *user,
                              struct ppi_bootstrap **bootstrap, struct ppi_identity *identity);

/* Every rank calls it as often, and with the same sizes. `everyones` is in rank order. */
pp_status ppi_bootstrap_allgather(struct ppi_bootstrap *bootstrap, const void *mine,
                                  void *everyones, size_t size);

/* Ends every rank of the job. With NULL, before a job was joined, it does what it can. */
_Noreturn void ppi_bootstrap_abort(struct ppi_bootstrap *bootstrap, int exit_code);

/* After the last allgather. From now on `report` hears once of each rank that is lost, on the
 * thread that watches the lifelines. It must not call back. A rank that `has_closed` its port in
 * good order is reported only if some lane has looked for it since. */
void ppi_bootstrap_monitor(struct ppi_bootstrap *bootstrap,
                           void (*report)(void *context, int rank, bool has_closed,
                                          const char *reason),
                           void *context);
/* This rank has closed its port, and gets no more reports once this returns. Accepts NULL. */
void ppi_bootstrap_note_closed(struct ppi_bootstrap *bootstrap);
/* pp_start has failed with this thread's last error, so this rank is lost to the others. */
void ppi_bootstrap_give_up(struct ppi_bootstrap *bootstrap);

/* For any thread: finds out, in the background, whether `peer` has ended or is out of reach. */
void ppi_bootstrap_suspect(struct ppi_bootstrap *bootstrap, int peer);
/* A lane has lost `peer`, and the program has yet to learn that. Every rank will hear of the loss
 * of `peer` or of this rank. If the job is being aborted, this does not return. */
void ppi_bootstrap_note_loss(struct ppi_bootstrap *bootstrap, int peer, bool is_own_fault);

/* If the job is guarded, waits until every rank has called it or is lost. Accepts NULL. */
void ppi_bootstrap_leave(struct ppi_bootstrap *bootstrap);

#endif
