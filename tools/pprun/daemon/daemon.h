/* The process that runs a job's share on one host. */
#ifndef PPRUN_DAEMON_H
#define PPRUN_DAEMON_H

/* How pprun starts itself as a daemon. Not for users. */
#define DAEMON_OPTION "--daemon"

/* Talks to its parent in the tree on stdin and stdout. Returns an exit status. */
int daemon_run(void);

#endif
