/* The daemons directly below this process. The tree starts them, forwards messages in both
 * directions, and reports a daemon that is lost. The front end and every daemon have one. */
#pragma once

#include "tools/pprun/job/job.h"
#include "tools/pprun/tree/login_throttle.h"
#include "tools/pprun/tree/protocol.h"
#include "tools/pprun/util/poller.h"

struct tree {
    const struct job *job;
    struct sink up; /* Takes the messages for the front end. */
    uint64_t start_timeout, peer_timeout;
    struct subtree *subtrees, *end;
    struct login_throttle throttle;
    bool got_sigterm; /* This process was sent SIGTERM. */
    bool ending;      /* END has been sent. */
};

/* The most descriptors that a tree with so many remote shells has open, and the inverse. */
size_t tree_descriptors(size_t shells);
size_t tree_max_shells(size_t descriptors);

/* Starts daemons for the job's hosts from index `first` on, of which only the first may be local.
 * The remote hosts are divided among at most `fan_out` subtrees. Each login has the setting
 * `bootstrap_timeout` to get ready. */
void tree_start(struct tree *tree, const struct job *job, size_t first, size_t fan_out,
                const struct ppi_settings *settings, struct sink up);
/* Forwards a message from the front end to every subtree that it concerns. */
void tree_send(struct tree *tree, const struct message *message);

void tree_watch(struct tree *tree, struct poller *poller);
/* Call it after each poller_wait. `has_credit` says whether `up` can take more output. */
void tree_advance(struct tree *tree, bool has_credit);
/* Call it for every child that was reaped. It ignores those that are not its remote shells. */
void tree_reaped(struct tree *tree, pid_t pid, int status);

/* Whether the tree may still fork a remote shell. */
bool tree_is_starting(const struct tree *tree);
bool tree_is_done(const struct tree *tree);
void tree_free(struct tree *tree);
