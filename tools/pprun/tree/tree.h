/* The daemons below this process: starts them, passes messages both ways, and reports their loss.
 */
#ifndef PPRUN_TREE_H
#define PPRUN_TREE_H

#include "tools/pprun/job/job.h"
#include "tools/pprun/tree/protocol.h"
#include "tools/pprun/util/poller.h"

struct tree {
    const struct job *job;
    struct sink up;
    uint64_t start_timeout, peer_timeout;
    struct branch *branches;
    size_t count, width;          /* How many branches are started, and how many there will be. */
    const struct host *next_host; /* The first of those that no branch has yet. */
    bool terminated;              /* This process was sent SIGTERM. */
    bool ending;
};

/* The most that a tree with so many remote shells has open, and the inverse. */
size_t tree_descriptors(size_t shells);
size_t tree_most_shells(size_t descriptors);

/* For the job's hosts from index `first` on, of which only the first may be local. The others are
 * shared out among at most `fan_out` remote shells. Each host has `bootstrap_timeout` to get ready.
 * What they send to the head goes to `up`. */
void tree_start(struct tree *tree, const struct job *job, size_t first, size_t fan_out,
                const struct ppi_settings *settings, struct sink up);
/* A message from the head, for every daemon that it concerns. */
void tree_send(struct tree *tree, const struct message *message);

void tree_watch(struct tree *tree, struct poller *poller);
/* After each wait. `has_credit`: whether `up` can take more output. */
void tree_advance(struct tree *tree, bool has_credit);
/* Is told of each child that was reaped, its own or not. */
void tree_reaped(struct tree *tree, pid_t pid, int status);

/* Whether it has yet to fork some of its remote shells. */
bool tree_is_starting(const struct tree *tree);
bool tree_is_done(const struct tree *tree);
void tree_free(struct tree *tree);

#endif
