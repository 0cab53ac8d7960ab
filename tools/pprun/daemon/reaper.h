/* The reaper is the daemon's parent process. It kills what is left of the job if the daemon dies.
 */
#pragma once

/* Runs `daemon` in a child, and returns an exit status in both processes. Each process is a
 * subreaper: it adopts the orphans below it, and kills them before it returns. If the reaper dies
 * first, the daemon gets SIGTERM. */
int reaper_run(int (*daemon)(void));

/* Kills every process below this one, and waits for them. */
void kill_descendants(void);
