/* The failure detector: it finds out which ranks are lost, and makes the survivors agree on them.
 *
 * The detector is a state machine that makes no system call. Its caller gives it the time and the
 * messages that arrive, and it acts through the functions of tree/lifeline.h. It is not
 * thread-safe. bootstrap/monitor.c runs it in a real job, and tests/sim_membership in a simulated
 * one.
 *
 *   detector.c      keeps the lifelines open, and runs the files below in order
 *   neighbours.c    chooses the ranks to which this rank keeps lifelines
 *   repair.c        gives the shape of the tree after losses
 *   loss_notices.c  declares ranks lost, and floods the losses over the lifelines
 *   outage.c        decides when a silent host is lost
 *   partition.c     keeps the two sides of a healed partition from believing each other
 *   arbitration.c   expels one of two running ranks that cannot keep a link
 *   shutdown.c      is the barrier at the end of pp_close */
#pragma once

#include "base/error.h"
#include "base/lost_ranks.h"
#include "bootstrap/tree/contact_table.h"
#include "bootstrap/tree/lifeline.h"

enum ppi_detector_state {
    /* Start-up still runs allgathers, or has failed. No lifeline is opened or closed. */
    PPI_DETECTOR_IDLE,
    PPI_DETECTOR_RUNNING,
    PPI_DETECTOR_PORT_CLOSED, /* The lanes are closed, so losses are no longer reported. */
    PPI_DETECTOR_IN_BARRIER,  /* This rank waits for the other ranks to close. */
    PPI_DETECTOR_STOPPED,
};

/* What the pointers refer to must outlive the detector. */
struct ppi_detector_config {
    int rank, size;
    uint64_t peer_timeout;
    const struct ppi_contact_table *contacts;
    struct ppi_lost_ranks *lost_ranks;
    struct ppi_lifeline *lifelines; /* PPI_MAX_LIFELINES of them. The tree's edges are up. */
    const char *start_failure;      /* Empty, or why some rank's pp_start has failed. */
};

struct ppi_detector;

/* Returns an idle detector, or NULL if memory is short. */
struct ppi_detector *ppi_detector_create(const struct ppi_detector_config *config);
/* Accepts NULL. */
void ppi_detector_free(struct ppi_detector *detector);

enum ppi_detector_state ppi_detector_state(const struct ppi_detector *detector);
/* Moves on to RUNNING, PORT_CLOSED or IN_BARRIER. An idle detector has no part in the barrier, and
 * stops at once. */
void ppi_detector_enter(struct ppi_detector *detector, enum ppi_detector_state state);
/* Tells the other ranks that this rank's pp_start has failed, and makes the detector idle. */
void ppi_detector_fail_start(struct ppi_detector *detector);

/* Tells the other ranks that this rank has left, and makes the detector idle. */
void ppi_detector_leave(struct ppi_detector *detector);
/* Declares `rank` lost, because the program has asked for that. */
void ppi_detector_expel(struct ppi_detector *detector, int rank);
/* A link to `rank` has stalled. The detector connects to the rank, to see whether it is lost. */
void ppi_detector_suspect(struct ppi_detector *detector, int rank);
/* A lane has given up on `rank`. If that rank still runs, it or this rank will be expelled. */
void ppi_detector_accuse(struct ppi_detector *detector, int rank, bool is_own_fault);

/* Each time the caller wakes, it calls the next four functions in this order. */

void ppi_detector_set_time(struct ppi_detector *detector, uint64_t clock);
/* For each message that has arrived. Returns false if the message is malformed. */
bool ppi_detector_receive(struct ppi_detector *detector, struct ppi_lifeline *lifeline,
                          const struct ppi_message *message);
/* For each request for a lifeline. Takes the connection out of `accepted`, or leaves it there for
 * the caller to close. A rank whose request is left unanswered asks again. */
void ppi_detector_accept(struct ppi_detector *detector, struct ppi_lifeline *accepted);
/* Returns the time on the caller's clock by which to wake again, or PPI_NEVER. */
uint64_t ppi_detector_progress(struct ppi_detector *detector);

/* Gives the next loss to report to the lanes, or returns false. A loss is reported only after the
 * neighbours have been sent it, because the program may exit as soon as it learns of the loss. */
bool ppi_detector_next_loss(struct ppi_detector *detector, struct ppi_loss_notice *loss,
                            struct ppi_error *reason);
