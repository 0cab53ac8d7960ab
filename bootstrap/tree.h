/* The tree that joins a job's ranks. Its edges are the lifelines, which last as long as the job. */
#ifndef PPI_TREE_H
#define PPI_TREE_H

#include <pthread.h>

#include "bootstrap/door.h"
#include "core/error.h"

/* A rank's lifelines are the one to its parent, then one to each child. */
enum { PPI_TREE_FANOUT = 8, PPI_TREE_LIFELINES = 1 + PPI_TREE_FANOUT, PPI_TREE_PARENT = 0 };
enum { PPI_TREE_FDS = PPI_TREE_LIFELINES + PPI_DOOR_FDS };

struct ppi_lifeline {
    struct ppi_channel channel; /* Stays open until the tree is freed: the thread may poll it. */
    int rank;
    int end;                 /* 0, or the errno that ended it. That alone is no failure. */
    bool aborting;           /* The neighbour has sent an abort. */
    bool all_told;           /* Every rank on that side has heard it. */
    struct ppi_message held; /* The neighbour's part in an allgather, until it is used. */
};

/* Ranks take their places in the order in which they arrive, breadth first, so a parent is always
 * there before its children. */
struct ppi_tree {
    const struct ppi_settings *settings;
    int rank, size;
    uint32_t place;
    struct ppi_key key; /* The job's. Fresh for each start, and never sent. */
    struct ppi_lifeline lifelines[PPI_TREE_LIFELINES];
    struct ppi_door door;
    struct ppi_card *cards; /* By place, to reach past a neighbour that is gone. NULL at first. */
    char failure[PPI_SENTENCE_SIZE]; /* Empty, or why there can be no more allgathers. */
    bool abort_heard;
    struct ppi_abort abort;
    void (*goodbye)(void); /* NULL, or an abort's last act. */

    pthread_mutex_t lock; /* Guards all of the above, once the thread runs. */
    pthread_t thread;
    int stop_fd; /* -1 while there is no thread. */
};

void ppi_tree_init(struct ppi_tree *tree, const struct ppi_settings *settings, int rank, int size);
/* After the thread has stopped. */
void ppi_tree_free(struct ppi_tree *tree);

/* The place at the far end of one of the lifelines of `place`. False if it has no such lifeline. */
bool ppi_tree_neighbour(const struct ppi_tree *tree, uint32_t place, size_t lifeline,
                        uint32_t *neighbour);

/* What gets a caller into the door of `rank`. */
pp_status ppi_tree_pass(const struct ppi_tree *tree, uint32_t rank, struct ppi_pass *pass);
/* Takes over `listener`, for children that attach and for aborts. */
pp_status ppi_tree_open_door(struct ppi_tree *tree, int listener);

/* These two are as a door's, with PPI_TREE_FDS entries. */
uint64_t ppi_tree_watch(const struct ppi_tree *tree, struct pollfd *fds);
pp_status ppi_tree_serve(struct ppi_tree *tree, const struct pollfd *fds);
/* Takes what has come in on the lifelines, without waiting. */
void ppi_tree_hear(struct ppi_tree *tree);

/* Fails if a neighbour has reported a failure or is gone. For those who still need them all. */
pp_status ppi_tree_check(const struct ppi_tree *tree);
/* Passes this thread's last error on to every neighbour, and returns `status`. */
pp_status ppi_tree_spread_failure(struct ppi_tree *tree, pp_status status);

#endif
