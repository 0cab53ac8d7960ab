/* A launcher that runs a server for its processes, and speaks PMIx or PMI-1. */
#pragma once

#include <parcelport.h>

/* PMI-1 carries a record as hexadecimal text, in a line of at most 1,024 bytes. */
enum { PPI_MAX_BROADCAST = 320 };

/* A process has one connection to the server. The connection stays open until the process exits,
 * because the process may start more ports, or MPI. Each timeout applies to one answer. */
struct ppi_process_manager {
    pp_status (*identify)(uint64_t timeout, int *rank, int *size);
    /* Collective. Overwrites every other rank's record with that of rank 0. */
    pp_status (*broadcast)(uint64_t timeout, int rank, int size, void *record, size_t record_size);
    /* Asks the launcher to end the job. It needs no earlier call, and may return. */
    void (*abort)(int exit_code);
    /* Closes the connection. `exit` does this itself, so only callers of `_exit` need it. */
    void (*finalize)(void);
};

extern const struct ppi_process_manager ppi_pmix, ppi_pmi;

/* The socket that PMI_FD names, or -1. */
int ppi_pmi_inherited_socket(void);
