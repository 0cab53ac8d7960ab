/* What leaves no orphans: a parent for the daemon, which outlives it and cleans up after it. */
#ifndef PPRUN_KEEPER_H
#define PPRUN_KEEPER_H

/* Runs `daemon` in a child, and returns an exit status in both processes. Each adopts the orphans
 * below it, and kills them before it returns. If the keeper dies first, the daemon gets SIGTERM. */
int keeper_run(int (*daemon)(void));

/* Kills every process below this one, and waits for them. */
void kill_descendants(void);

#endif
