/* Runs the failure detector on a thread, and passes it the calls that the lanes make. */
#include "bootstrap/monitor.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "bootstrap/tree/abort.h"
#include "system/alarm.h"
#include "system/deadline.h"
#include "system/descriptors.h"
#include "system/thread.h"

static void report_losses(struct ppi_bootstrap *bootstrap)
{
    struct ppi_loss_notice loss;
    struct ppi_error reason;
    while (ppi_detector_next_loss(bootstrap->tree.detector, &loss, &reason)) {
        ppi_pprun_note_loss(&bootstrap->pprun, bootstrap->tree.rank, (int)loss.rank);
        ppi_lost_ranks_add(bootstrap->tree.lost_ranks,
                           loss.cause == PPI_LOSS_CLOSED ? PPI_GONE_RANKS : PPI_FAILED_RANKS,
                           (int)loss.rank, ppi_clock_now(), reason.text);
    }
}

static void *run_thread(void *argument)
{
    struct ppi_bootstrap *bootstrap = argument;
    struct ppi_tree *tree = &bootstrap->tree;
    struct pollfd fds[1 + PPI_TREE_FDS + PPI_MAX_LIFELINES * PPI_LIFELINE_FDS] = {
        {bootstrap->wake_fd, POLLIN, 0}};
    for (;;) {
        pthread_mutex_lock(&tree->lock);
        ppi_detector_set_time(tree->detector, ppi_clock_now());
        /* A listener that fails to accept pauses, and tries again by itself. */
        ppi_tree_serve(tree);
        ppi_abort_if_requested(tree);
        uint64_t alarm = ppi_detector_progress(tree->detector);
        report_losses(bootstrap);

        size_t count = 1;
        for (size_t i = 0; i < PPI_MAX_LIFELINES; i++)
            ppi_lifeline_watch(&tree->lifelines[i], fds, &count);
        alarm = ppi_min(alarm, ppi_listener_watch(&tree->listener, fds, &count));
        const bool has_stopped = ppi_detector_state(tree->detector) == PPI_DETECTOR_STOPPED;
        pthread_mutex_unlock(&tree->lock);
        if (has_stopped) {
            sem_post(&bootstrap->has_stopped);
            return NULL;
        }
        ppi_poll_until(fds, count, alarm);
        eventfd_read(bootstrap->wake_fd, &(eventfd_t){0});
    }
}

pp_status ppi_monitor_start(struct ppi_bootstrap *bootstrap)
{
    struct ppi_tree *tree = &bootstrap->tree;
    tree->lost_ranks = ppi_lost_ranks_create(tree->size);
    const struct ppi_detector_config config = {
        tree->rank,        tree->size,       tree->settings->peer_timeout,
        &tree->contacts,   tree->lost_ranks, tree->lifelines,
        tree->failure.text};
    tree->detector = tree->lost_ranks ? ppi_detector_create(&config) : NULL;
    if (!tree->detector)
        return ppi_out_of_memory("the job's addresses");
    tree->receive = ppi_detector_receive;
    tree->accept = ppi_detector_accept;
    bootstrap->wake_fd = ppi_eventfd();
    sem_init(&bootstrap->has_stopped, 0, 0);
    const int error = bootstrap->wake_fd < 0 ? errno
                                             : ppi_thread_start(&bootstrap->thread, "pp-lifelines",
                                                                run_thread, bootstrap);
    if (!error)
        return PP_OK;
    ppi_discard(bootstrap->wake_fd);
    ppi_detector_free(tree->detector);
    tree->detector = NULL;
    return ppi_fail(PP_ERR_BOOTSTRAP, "rank %d cannot start the thread that watches the job: %s",
                    tree->rank, ppi_errno_text(error).text);
}

/* Takes the lock. Returns false instead if the job has one rank, and so has no detector. */
static bool lock_detector(struct ppi_bootstrap *bootstrap)
{
    return bootstrap && bootstrap->tree.detector && pthread_mutex_lock(&bootstrap->tree.lock) == 0;
}

static void unlock_and_wake(struct ppi_bootstrap *bootstrap)
{
    pthread_mutex_unlock(&bootstrap->tree.lock);
    eventfd_write(bootstrap->wake_fd, 1);
}

static void enter_barrier(struct ppi_bootstrap *bootstrap, bool leaves)
{
    struct ppi_detector *detector = bootstrap->tree.detector;
    lock_detector(bootstrap);
    if (leaves)
        ppi_detector_leave(detector);
    if (ppi_detector_state(detector) < PPI_DETECTOR_IN_BARRIER)
        ppi_detector_enter(detector, PPI_DETECTOR_IN_BARRIER);
    unlock_and_wake(bootstrap);
}

/* Returns false if this thread is interrupted first. */
static bool await_stop(struct ppi_bootstrap *bootstrap)
{
    while (!ppi_thread_is_interrupted()) {
        const struct timespec until = ppi_timespec(ppi_wake_time(PPI_NEVER));
        if (sem_clockwait(&bootstrap->has_stopped, CLOCK_MONOTONIC, &until) == 0)
            return true;
    }
    return false;
}

void ppi_monitor_stop(struct ppi_bootstrap *bootstrap)
{
    if (!bootstrap->tree.detector)
        return;
    enter_barrier(bootstrap, false);
    if (!await_stop(bootstrap))
        enter_barrier(bootstrap, true);
    pthread_join(bootstrap->thread, NULL);
    close(bootstrap->wake_fd);
    ppi_detector_free(bootstrap->tree.detector);
}

void ppi_bootstrap_monitor(struct ppi_bootstrap *bootstrap)
{
    ppi_pprun_note_port_started(&bootstrap->pprun);
    if (!lock_detector(bootstrap))
        return;
    ppi_detector_enter(bootstrap->tree.detector, PPI_DETECTOR_RUNNING);
    bootstrap->tree.forwards_failure_on_arrival = true;
    ppi_tree_forward_failure(&bootstrap->tree);
    unlock_and_wake(bootstrap);
}

void ppi_bootstrap_note_closed(struct ppi_bootstrap *bootstrap)
{
    if (!lock_detector(bootstrap))
        return;
    ppi_detector_enter(bootstrap->tree.detector, PPI_DETECTOR_PORT_CLOSED);
    unlock_and_wake(bootstrap);
}

/* The thread keeps running, so that an abort still reaches this rank. */
void ppi_bootstrap_give_up(struct ppi_bootstrap *bootstrap, const char *reason)
{
    ppi_pprun_note_port_closed(&bootstrap->pprun);
    if (!lock_detector(bootstrap))
        return;
    ppi_tree_fail(&bootstrap->tree, reason);
    ppi_detector_fail_start(bootstrap->tree.detector);
    unlock_and_wake(bootstrap);
}

void ppi_bootstrap_note_leaving(struct ppi_bootstrap *bootstrap)
{
    if (!lock_detector(bootstrap))
        return;
    ppi_detector_leave(bootstrap->tree.detector);
    unlock_and_wake(bootstrap);
}

void ppi_bootstrap_expel(struct ppi_bootstrap *bootstrap, int peer)
{
    if (!lock_detector(bootstrap))
        return;
    ppi_detector_expel(bootstrap->tree.detector, peer);
    unlock_and_wake(bootstrap);
}

void ppi_bootstrap_suspect(struct ppi_bootstrap *bootstrap, int peer)
{
    if (!lock_detector(bootstrap))
        return;
    ppi_detector_suspect(bootstrap->tree.detector, peer);
    unlock_and_wake(bootstrap);
}

static bool lacks_descriptors(void)
{
    const int fd = ppi_eventfd();
    ppi_discard(fd);
    return fd < 0;
}

void ppi_bootstrap_note_loss(struct ppi_bootstrap *bootstrap, int peer, bool is_own_fault)
{
    if (!lock_detector(bootstrap))
        return;
    /* The peer may have exited because of an abort that the thread has not read yet. */
    ppi_tree_receive(&bootstrap->tree);
    ppi_abort_if_requested(&bootstrap->tree);
    is_own_fault |= lacks_descriptors();
    if (!is_own_fault)
        ppi_pprun_note_loss(&bootstrap->pprun, bootstrap->tree.rank, peer);
    ppi_detector_accuse(bootstrap->tree.detector, peer, is_own_fault);
    unlock_and_wake(bootstrap);
}
