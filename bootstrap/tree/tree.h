/* The tree that joins a job's ranks. Its edges are the lifelines, which last as long as the job. */
#ifndef PPI_BOOTSTRAP_TREE_H
#define PPI_BOOTSTRAP_TREE_H

#include <pthread.h>

#include "base/error.h"
#include "base/settings/settings.h"
#include "bootstrap/launchers/pprun.h"
#include "bootstrap/tree/contact_table.h"
#include "bootstrap/tree/messages.h"
#include "system/net/connector.h"
#include "system/net/listener.h"

/* A rank's lifelines are the one to its parent, then one to each child. */
enum { PPI_TREE_FANOUT = 8, PPI_TREE_LIFELINES = 1 + PPI_TREE_FANOUT, PPI_TREE_PARENT = 0 };
/* Further connections wait in the kernel's queue, so the root never has a socket for every rank. */
enum { PPI_TREE_BACKLOG = 16, PPI_TREE_FDS = PPI_TREE_LIFELINES + 1 + PPI_TREE_BACKLOG };

/* Then come those that mend the tree, which a rank needs at most 65 of, and a few that are
 * wanted for a moment. */
enum { PPI_ALL_LIFELINES = PPI_TREE_LIFELINES + 64 + 32 };

#define PPI_NOWHERE UINT32_MAX

struct ppi_lifeline {
    struct ppi_channel channel; /* Once there is a thread, only that closes it: it may poll it. */
    int rank;
    int end;                 /* 0, or the errno that ended it. That alone is no failure. */
    bool aborting;           /* The neighbour has sent an abort. */
    bool all_told;           /* Every rank on that side has heard it. */
    struct ppi_message held; /* The neighbour's part in an allgather, until it is used. */

    /* The rest is for guarding. */
    uint32_t place;                  /* Of the far end. PPI_NOWHERE if this lifeline is spare. */
    bool is_taut;                    /* It ends after a short silence. */
    bool is_needed;                  /* It is an edge of the tree, as mended. */
    uint64_t wanted_until;           /* 0 unless this end has another reason for it. */
    struct ppi_connector *connector; /* While it is being made. */
    enum ppi_race_state answer;      /* To that, so far. */
    uint64_t up_since;               /* Or since when the connector has been connected. */
    uint32_t told;                   /* How many of the losses were sent. */
    uint32_t unheard;                /* Messages of news that await their answers. */
    uint64_t late_at;
    /* Each is 0, or one more than the number of losses at that time. */
    uint32_t bypassed, said_done, heard_done;

    /* dispute.c. Each is 0 at first. */
    uint32_t said_blame, heard_blame;
    uint64_t disputed_since;

    /* split.c: the hosts that the far end says are out of reach, until that is judged. */
    struct ppi_boot_news *claims;
    size_t claim_count;
    uint64_t claims_due; /* 0 unless the claims are held. */
};

typedef void (*ppi_loss_reporter)(void *context, int rank, bool has_closed, const char *reason);

/* The accuser's lane has lost the other rank. It is at fault if it ran out of something. */
enum ppi_dispute_role { PPI_ACCUSED, PPI_ACCUSER, PPI_AT_FAULT };

/* What a rank knows of the others' fates, from the address exchange to the end of pp_close. */
struct ppi_guard {
    enum { PPI_NOT_GUARDING, PPI_GUARDING, PPI_PARTING, PPI_OVER } stage;
    uint64_t peer_timeout, keepalive;
    uint8_t *fates;   /* By place. */
    uint32_t *losses; /* Their places, in the order of hearing. */
    uint32_t lost, reported, disputed;
    uint32_t mended;            /* How many of them the tree's shape allows for. */
    enum ppi_fate own_fate;     /* In the others' eyes. */
    enum ppi_dispute_role role; /* The highest that this rank has in an open dispute. */
    bool has_closed;            /* This rank's port. */
    bool has_split;             /* Some host is lost as PPI_SPLIT. */
    ppi_loss_reporter report;
    void *context;

    uint64_t now;         /* By a clock that stands still while this process is stopped. */
    uint64_t alone_since; /* 0, or since when other hosts were sought and none reached. */
};

/* Ranks take their places in the order in which they arrive, breadth first, so a parent is always
 * there before its children. */
struct ppi_tree {
    const struct ppi_settings *settings;
    int rank, size;
    uint32_t place;
    struct ppi_key key; /* The job's. Fresh for each start, and never sent. */
    struct ppi_lifeline lifelines[PPI_ALL_LIFELINES];
    struct ppi_listener listener;
    struct ppi_inquiry inquiry;     /* Until the end of the meeting. */
    struct ppi_contact_table atlas; /* Empty until the end of the meeting. */
    struct ppi_guard guard;
    char failure[PPI_ERROR_SIZE]; /* Empty, or why there can be no more allgathers. */
    bool abort_heard;
    struct ppi_boot_abort abort;
    void (*goodbye)(void); /* NULL, or an abort's last act. */

    pthread_mutex_t lock; /* Guards all of the above, once the thread runs. */
    pthread_t thread;
    int wake_fd; /* -1 while there is no thread. */
};

void ppi_tree_init(struct ppi_tree *tree, const struct ppi_settings *settings, int rank, int size);
/* After the thread has stopped. */
void ppi_tree_free(struct ppi_tree *tree);

/* The place at the far end of one of the lifelines of `place`. False if it has no such lifeline. */
bool ppi_tree_neighbour(const struct ppi_tree *tree, uint32_t place, size_t lifeline,
                        uint32_t *neighbour);

/* The credentials for the listener of `rank`. */
struct ppi_credentials ppi_tree_credentials(const struct ppi_tree *tree, uint32_t rank);
/* Takes over the listening socket `fd`, for children that attach, for lifelines and for aborts. */
void ppi_tree_listen(struct ppi_tree *tree, int fd);

/* Appends at most PPI_TREE_FDS descriptors to poll at `fds[*count]`. Returns the time by which
 * ppi_tree_serve must be called even if none of them is ready. */
uint64_t ppi_tree_watch(const struct ppi_tree *tree, struct pollfd *fds, size_t *count);
/* Reads the lifelines and serves the listener, without waiting. Returns what the listener does. */
int ppi_tree_serve(struct ppi_tree *tree);
/* Takes what has come in on the lifelines, without waiting. */
void ppi_tree_hear(struct ppi_tree *tree);

/* Fails if a neighbour has reported a failure or is gone. For those who still need them all. */
pp_status ppi_tree_check(const struct ppi_tree *tree);
/* Sends the tree's failure to every neighbour. */
void ppi_tree_pass_on_failure(struct ppi_tree *tree);
/* Passes this thread's last error on to every neighbour, and returns `status`. */
pp_status ppi_tree_spread_failure(struct ppi_tree *tree, pp_status status);

static inline bool ppi_tree_is_guarded(const struct ppi_tree *tree)
{
    return tree->guard.stage == PPI_GUARDING || tree->guard.stage == PPI_PARTING;
}

static inline bool ppi_lifeline_is_up(const struct ppi_lifeline *lifeline)
{
    return lifeline->channel.fd >= 0 && !lifeline->end;
}

/* Whether at least the kernel at the far end answers. */
static inline bool ppi_lifeline_is_connected(const struct ppi_lifeline *lifeline)
{
    return lifeline->connector ? lifeline->answer == PPI_RACE_CONNECTED
                               : ppi_lifeline_is_up(lifeline);
}

static inline bool ppi_lifeline_is_remote(const struct ppi_tree *tree,
                                          const struct ppi_lifeline *lifeline)
{
    return lifeline->place != PPI_NOWHERE &&
           !ppi_on_same_host(&tree->atlas, tree->place, lifeline->place);
}

/* Sends a small message, or else ends the lifeline. */
void ppi_lifeline_say(struct ppi_lifeline *lifeline, enum ppi_message_type type, const void *body,
                      size_t size);

#endif
