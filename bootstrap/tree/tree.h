/* The tree of lifelines that connects a job's ranks. The address exchange builds the tree and runs
 * its allgathers over it. The failure detector then keeps the tree connected until the job ends. */
#pragma once

#include <pthread.h>

#include "base/error.h"
#include "base/lost_ranks.h"
#include "base/settings/settings.h"
#include "bootstrap/launchers/pprun.h"
#include "bootstrap/tree/contact_table.h"
#include "bootstrap/tree/lifeline.h"
#include "system/net/connector.h"
#include "system/net/listener.h"

/* Further connections wait in the kernel's queue, so the root never has a socket for every rank. */
enum { PPI_TREE_BACKLOG = 16, PPI_TREE_FDS = PPI_TREE_EDGES + 1 + PPI_TREE_BACKLOG };

struct ppi_detector;

struct ppi_tree {
    const struct ppi_settings *settings; /* Valid only until the last allgather. */
    uint64_t timeout;                    /* The bootstrap_timeout setting. */
    int rank, size;
    uint32_t position;
    struct ppi_key key; /* The job's key. It is new for each start, and is never sent. */
    /* Lifeline i, for i below PPI_TREE_EDGES, is always edge i of this rank's position. */
    struct ppi_lifeline lifelines[PPI_MAX_LIFELINES];
    struct ppi_listener listener;
    struct ppi_inquiry inquiry; /* In use until the contacts have been exchanged. */

    /* These are empty until the contacts have been exchanged. */
    struct ppi_contact_table contacts;
    struct ppi_lost_ranks *lost_ranks;
    struct ppi_detector *detector;
    /* ppi_detector_receive and ppi_detector_accept, which this folder must not call by name. */
    bool (*receive)(struct ppi_detector *, struct ppi_lifeline *, const struct ppi_message *);
    void (*accept)(struct ppi_detector *, struct ppi_lifeline *);

    struct ppi_error failure; /* Empty, or why start-up cannot go on. */
    /* While allgathers remain, a failure is forwarded by the allgather that it stops. Forwarded on
     * arrival, it could overtake the result of an earlier allgather. */
    bool forwards_failure_on_arrival;
    bool is_aborting;
    struct ppi_boot_abort abort;
    void (*finalize_launcher)(void); /* NULL, or what an abort calls just before it exits. */

    pthread_mutex_t lock; /* Protects the whole struct, and the failure detector. */
};

#define ppi_assert_tree_locked(tree) assert(pthread_mutex_trylock(&(tree)->lock) != 0)

void ppi_tree_init(struct ppi_tree *tree, const struct ppi_settings *settings, int rank, int size);
void ppi_tree_free(struct ppi_tree *tree);

/* Derives the job's key from the secret and the root's salt. Takes over the listening socket `fd`,
 * and accepts lifelines and aborts on it. */
void ppi_tree_listen(struct ppi_tree *tree, int fd, const struct ppi_key *secret,
                     struct ppi_nonce salt);
/* The credentials that the listener of `rank` accepts. */
struct ppi_credentials ppi_tree_credentials(const struct ppi_tree *tree, uint32_t rank);
/* Sends one request to another rank's listener, and waits for the answer. */
pp_status ppi_tree_call(const struct ppi_tree *tree, const struct ppi_boot_contact *callee,
                        struct ppi_message_buffer request, struct ppi_message_buffer answer,
                        uint64_t deadline, struct ppi_channel *channel, struct ppi_error *error);

/* Handles the messages that have arrived on the lifelines. Never waits. */
void ppi_tree_receive(struct ppi_tree *tree);
/* Does that, and also serves the listener. Returns 0, or the errno of a failed accept. */
int ppi_tree_serve(struct ppi_tree *tree);
/* Waits for an event on the tree's original edges or its listener, and then serves the tree.
 * `other` is NULL, or a second listener to wait for and serve. */
int ppi_tree_poll(struct ppi_tree *tree, struct ppi_listener *other, uint64_t deadline);

/* Fails if a neighbour has reported a failure or has gone. Start-up needs every neighbour. */
pp_status ppi_tree_check(const struct ppi_tree *tree);
/* Sends tree->failure, unless it is empty, to every neighbour. */
void ppi_tree_forward_failure(struct ppi_tree *tree);
/* Tells every other rank that start-up has failed, and why. */
void ppi_tree_fail(struct ppi_tree *tree, const char *reason);
