/* Where a launcher or the program can carry a message, rank 0 sends the others an invitation: where
 * it listens, and a fresh secret. From there on, every job starts in the same way. */
#ifndef PPI_BOOTSTRAP_PUBLISHED_ROOT_H
#define PPI_BOOTSTRAP_PUBLISHED_ROOT_H

#include "bootstrap/tree/tree.h"

/* Its size and first word are the same in every version. */
struct ppi_root_record {
    uint32_t version;
    uint32_t rank, size; /* As the sender has them. The size is 0 if it is out of memory. */
    struct ppi_key secret;
    struct ppi_boot_contact listing; /* Its port is 0 if rank 0 could not listen. */
};
static_assert(sizeof(struct ppi_root_record) == 300, "wire format");

/* A launcher's own way to carry messages. */
struct ppi_process_manager {
    /* On failure there is nothing to close. */
    pp_status (*open)(const struct ppi_settings *settings, void **session, int *rank, int *size);
    /* Collective: replaces every other rank's invitation with rank 0's. */
    pp_status (*deliver)(void *session, struct ppi_root_record *invitation);
    void (*close)(void *session);
    /* Asks the launcher to end the job. Needs no session, and may return. */
    void (*abort)(int exit_code);
    /* NULL, or what the launcher expects to hear before an exit that runs no destructors. */
    void (*goodbye)(void);
};

extern const struct ppi_process_manager ppi_pmix, ppi_pmi;

/* Also sets the tree's rank and size. */
pp_status ppi_exchange_through_launcher(struct ppi_tree *tree,
                                        const struct ppi_process_manager *courier);
pp_status ppi_exchange_through_program(struct ppi_tree *tree, pp_exchange exchange, void *user);
/* For a rank that is out of memory: tells the others so, if there is room for their records. */
pp_status ppi_decline_exchange(int rank, int size, pp_exchange exchange, void *user);

#endif
