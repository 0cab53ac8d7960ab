/* The daemon is the process that runs a job's ranks on one host. */
#pragma once

/* Talks to its parent in the tree on stdin and stdout. Returns an exit status. */
int daemon_run(void);
