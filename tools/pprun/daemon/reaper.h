/* What leaves no orphans: a parent for the daemon, which outlives it and cleans up after it. */
#ifndef PPRUN_REAPER_H
#define PPRUN_REAPER_H

/* Runs `daemon` in a child, and returns an exit status in both processes. Each adopts the orphans
 * below it, and kills them before it returns. If the keeper dies first, the daemon gets SIGTERM. */
int reaper_run(int (*daemon)(void));

/* Kills every process below this one, and waits for them. */
void kill_descendants(void);

#endif
