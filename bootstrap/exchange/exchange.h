/* The address exchange: how ranks that know only where the root is come to know every rank.
 *
 * A fabric cannot carry a message until both ends know each other's fabric address. So start-up
 * first exchanges addresses over plain TCP, and only then do the ranks meet on the fabric, in the
 * registration barrier (core/engine/registration_barrier.c). The exchange has four steps:
 *
 *   1. Each rank learns the root's address. The address is either known beforehand (fixed_root.c),
 *      or broadcast by the launcher or the program (published_root.c).
 *   2. Each rank connects to the root, proves that it has the job's secret, and sends its contact.
 *      The root answers with a position in a tree and the parent's contact (root.c, non_root.c).
 *   3. The ranks connect to their parents, and allgather all contacts over the tree (exchange.c).
 *   4. assembly/address_exchange.c opens the providers, and allgathers their fabric addresses over
 *      the same tree (allgather.c).
 *
 * The launcher carries at most one small message, and no rank holds a socket for every rank. */
#pragma once

#include "bootstrap/launchers/launcher.h"
#include "bootstrap/tree/tree.h"

/* Each of the next three runs steps 1 to 3. */

/* For ranks that know the root's address and the job's secret beforehand. */
pp_status ppi_exchange_at_fixed_root(struct ppi_tree *tree, const struct ppi_launcher *launcher);
/* Rank 0 publishes its address and a new secret, so the user has to set neither. */
pp_status ppi_exchange_through_launcher(struct ppi_tree *tree,
                                        const struct ppi_process_manager *manager);
/* Rank 0 publishes them through the allgather that the program gave to pp_start_with. */
pp_status ppi_exchange_through_program(struct ppi_tree *tree, pp_exchange exchange, void *user);

/* For a rank that is out of memory. Takes part in the program's allgather if at all possible, so
 * that the other ranks fail instead of hanging. Returns PP_ERR_MEMORY. */
pp_status ppi_decline_exchange(int rank, int size, pp_exchange exchange, void *user);

/* ---- The rest is for this folder ---- */

/* How to reach the root, which is usually rank 0. */
struct ppi_root {
    const char *hosts; /* A host list. */
    const char *name;  /* For error messages. */
    struct ppi_credentials credentials;
    bool may_be_late; /* The root may not be listening yet. */
    uint64_t deadline;
};

/* Runs steps 2 and 3. On the root, `listener` is the listening socket, which this function takes
 * over. On every other rank it is -1. */
pp_status ppi_exchange_contacts(struct ppi_tree *tree, const struct ppi_root *root, int listener);

/* The two sides of step 2. Each returns with this rank's listener open and the lifelines to its
 * parent and children up, and fills in this rank's contact. */

/* Closes `listener` before any rank can finish the exchange. So a rank that is early for the next
 * start at the same address is never taken for a duplicate. */
pp_status ppi_exchange_as_root(struct ppi_tree *tree, const struct ppi_root *root, int listener,
                               struct ppi_boot_contact *contact);
pp_status ppi_exchange_as_non_root(struct ppi_tree *tree, const struct ppi_root *root,
                                   struct ppi_boot_contact *contact, struct ppi_ip *root_address);
