/* A thread that sleeps on the lifelines, so that a rank that computes still hears. */
#include "bootstrap/watch.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "bootstrap/abort.h"
#include "bootstrap/deadline.h"
#include "system/descriptors.h"
#include "system/thread.h"

static pp_status serve(struct ppi_tree *tree, const struct pollfd *fds)
{
    pp_status status = ppi_tree_serve(tree, fds);
    if (tree->abort_heard)
        ppi_abort_obey(tree);
    return status;
}

pp_status ppi_tree_wait(struct ppi_tree *tree, struct ppi_door *other, uint64_t deadline)
{
    struct pollfd fds[PPI_TREE_FDS + PPI_DOOR_FDS];
    deadline = ppi_earlier(deadline, ppi_tree_watch(tree, fds));
    if (other)
        deadline = ppi_earlier(deadline, ppi_door_watch(other, fds + PPI_TREE_FDS));
    ppi_poll_until(fds, PPI_TREE_FDS + (other ? PPI_DOOR_FDS : 0), deadline);
    pp_status status = serve(tree, fds);
    return status == PP_OK && other ? ppi_door_serve(other, fds + PPI_TREE_FDS) : status;
}

static void *keep_watch(void *argument)
{
    struct ppi_tree *tree = argument;
    struct pollfd fds[PPI_TREE_FDS + 1] = {[PPI_TREE_FDS] = {tree->stop_fd, POLLIN, 0}};
    while (!fds[PPI_TREE_FDS].revents) {
        /* An allgather may have served what woke us, so look again under the lock. A door that
         * fails rests and tries again by itself. */
        pthread_mutex_lock(&tree->lock);
        ppi_tree_wait(tree, NULL, 0);
        uint64_t wake = ppi_tree_watch(tree, fds);
        pthread_mutex_unlock(&tree->lock);
        ppi_poll_until(fds, PPI_TREE_FDS + 1, wake);
    }
    return NULL;
}

pp_status ppi_watch_start(struct ppi_tree *tree)
{
    do
        tree->stop_fd = eventfd(0, EFD_CLOEXEC);
    while (tree->stop_fd < 0 && ppi_descriptors_raise(errno));
    int error = tree->stop_fd < 0
                    ? errno
                    : ppi_thread_start(&tree->thread, "pp-lifelines", keep_watch, tree);
    if (!error)
        return PP_OK;
    if (tree->stop_fd >= 0)
        close(tree->stop_fd);
    tree->stop_fd = -1;
    return ppi_fail(PP_ERR_BOOTSTRAP, "rank %d cannot start the thread that watches the job: %s",
                    tree->rank, ppi_errno_text(error).text);
}

void ppi_watch_stop(struct ppi_tree *tree)
{
    if (tree->stop_fd < 0)
        return;
    eventfd_write(tree->stop_fd, 1);
    pthread_join(tree->thread, NULL);
    close(tree->stop_fd);
    tree->stop_fd = -1;
}
