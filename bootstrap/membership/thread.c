/* A thread that sleeps on the lifelines, so that a rank that computes still hears. */
#include "bootstrap/membership/thread.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "bootstrap/membership/detector.h"
#include "bootstrap/membership/shutdown.h"
#include "bootstrap/tree/abort.h"
#include "system/alarm.h"
#include "system/deadline.h"
#include "system/descriptors.h"
#include "system/thread.h"

#define LATEST_WAKE (250 * PPI_MILLISECOND)

pp_status ppi_tree_wait(struct ppi_tree *tree, struct ppi_listener *other, uint64_t deadline)
{
    struct pollfd fds[PPI_TREE_FDS + 1 + PPI_TREE_BACKLOG];
    size_t count = 0;
    deadline = ppi_min(deadline, ppi_tree_watch(tree, fds, &count));
    deadline = ppi_min(deadline, ppi_inquiry_due(&tree->inquiry));
    if (other)
        deadline = ppi_min(deadline, ppi_listener_watch(other, fds, &count));
    ppi_poll_until(fds, count, deadline);
    int error = ppi_tree_serve(tree);
    if (tree->abort_heard)
        ppi_abort_obey(tree);
    if (!error && other)
        error = ppi_listener_serve(other);
    if (error)
        return ppi_fail(PP_ERR_BOOTSTRAP, "cannot accept a rank's connection: %s",
                        ppi_errno_text(error).text);
    return *tree->failure ? PP_OK : ppi_inquiry_check(&tree->inquiry);
}

/* A process that was stopped has seen nothing meanwhile, so that time counts against nobody. */
static uint64_t time_overslept(uint64_t alarm)
{
    const uint64_t present = ppi_clock_now();
    return alarm < present && present - alarm > LATEST_WAKE ? present - alarm : 0;
}

static void *keep_watch(void *argument)
{
    struct ppi_tree *tree = argument;
    struct pollfd fds[1 + PPI_TREE_FDS + PPI_GUARD_FDS] = {{tree->wake_fd, POLLIN, 0}};
    uint64_t alarm = PPI_NEVER, stood_still = 0;
    pthread_mutex_lock(&tree->lock);
    while (tree->guard.stage != PPI_OVER) {
        stood_still += time_overslept(alarm);
        tree->guard.now = ppi_clock_now() - stood_still;
        /* An allgather may have served what woke us, so look again under the lock. A listener that
         * fails pauses and tries again by itself. */
        ppi_tree_wait(tree, NULL, 0);
        size_t count = 1;
        const uint64_t due = ppi_guard_tend(tree, fds, &count);
        if (tree->guard.stage == PPI_OVER)
            break;

        alarm =
            ppi_min(ppi_tree_watch(tree, fds, &count), due == PPI_NEVER ? due : due + stood_still);
        pthread_mutex_unlock(&tree->lock);
        ppi_poll_until(fds, count, alarm);
        eventfd_read(tree->wake_fd, &(eventfd_t){0});
        pthread_mutex_lock(&tree->lock);
    }
    pthread_mutex_unlock(&tree->lock);
    return NULL;
}

pp_status ppi_watcher_start(struct ppi_tree *tree)
{
    tree->wake_fd = ppi_eventfd();
    int error = tree->wake_fd < 0
                    ? errno
                    : ppi_thread_start(&tree->thread, "pp-lifelines", keep_watch, tree);
    if (!error)
        return PP_OK;
    if (tree->wake_fd >= 0)
        close(tree->wake_fd);
    tree->wake_fd = -1;
    return ppi_fail(PP_ERR_BOOTSTRAP, "rank %d cannot start the thread that watches the job: %s",
                    tree->rank, ppi_errno_text(error).text);
}

void ppi_watcher_wake(struct ppi_tree *tree)
{
    if (tree->wake_fd >= 0)
        eventfd_write(tree->wake_fd, 1);
}

void ppi_watcher_stop(struct ppi_tree *tree)
{
    if (tree->wake_fd < 0)
        return;
    pthread_mutex_lock(&tree->lock);
    ppi_parting_begin(tree);
    pthread_mutex_unlock(&tree->lock);
    ppi_watcher_wake(tree);
    pthread_join(tree->thread, NULL);
    close(tree->wake_fd);
    tree->wake_fd = -1;
}
