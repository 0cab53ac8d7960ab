/* Who am I, and where are the others: a job's ranks before any parcel exists. */
#ifndef PPI_BOOTSTRAP_H
#define PPI_BOOTSTRAP_H

#include <parcelport.h>

#include "core/log.h"
#include "core/settings.h"

/* What every link of a job presents when it connects. Fresh for each pp_start. */
enum { PPI_BOOTSTRAP_TOKEN_SIZE = 16 };

struct ppi_bootstrap;

struct ppi_identity {
    int rank, size;
    uint8_t token[PPI_BOOTSTRAP_TOKEN_SIZE];
};

/* Checks, for pp_open, the settings that only bootstrap can read. Contacts nobody. */
pp_status ppi_bootstrap_check(const struct ppi_settings *settings);

/* Finds the launcher and joins its job; with none, the job is this one process. `settings` and
 * `log` outlive the bootstrap. */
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

/* For any thread, before the program learns that `peer` is lost. If the job is being aborted, the
 * loss is a mere consequence, and this does not return. */
void ppi_bootstrap_note_loss(struct ppi_bootstrap *bootstrap, int peer);

/* Local, and accepts NULL. */
void ppi_bootstrap_leave(struct ppi_bootstrap *bootstrap);

#endif
