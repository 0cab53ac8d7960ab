/* Floods an abort over the tree's original edges. A rank acknowledges the abort by sending it back.
 * A rank that does not is bypassed, because jobs are often aborted just after a rank has died.
 *
 * No rank exits before all ranks have the abort. Otherwise a distant rank would first see a lost
 * peer, and exit with a code of its own. */
#include "bootstrap/tree/abort.h"

#include <stdio.h>
#include <unistd.h>

#include "system/deadline.h"

#define ACK_TIMEOUT PPI_SECOND
#define ABORT_TIMEOUT (8 * PPI_SECOND)

static void flush_if_ready(FILE *stream)
{
    if (ftrylockfile(stream) != 0)
        return;
    /* Any event but POLLOUT means a closed pipe, and writing to that would raise SIGPIPE. */
    struct pollfd room = {.fd = fileno(stream), .events = POLLOUT};
    if (poll(&room, 1, 0) == 1 && room.revents == POLLOUT)
        fflush(stream);
    funlockfile(stream);
}

void ppi_abort_flush_output(void)
{
    flush_if_ready(stdout);
    flush_if_ready(stderr);
}

void ppi_abort_exit(int exit_code)
{
    ppi_pprun_note_aborted();
    /* `exit` would run the program's destructors, which may wait for other ranks, while the
     * program's other threads still run. */
    _exit(exit_code);
}

/* Sends the abort over a new connection. Returns whether the rank acknowledged it. */
static bool send_directly(const struct ppi_tree *tree, uint32_t position,
                          struct ppi_boot_abort abort, uint64_t deadline)
{
    const int rank = tree->contacts.rank_at[position];
    if (ppi_lost_ranks_has(tree->lost_ranks, PPI_DECLARED_RANKS, rank))
        return false;
    const struct ppi_boot_contact contact = ppi_contact_table_get(&tree->contacts, rank);
    const struct ppi_message_buffer message = {PPI_BOOT_ABORT, &abort, sizeof abort};
    struct ppi_channel channel = PPI_NO_CHANNEL;
    struct ppi_error ignored;
    const pp_status status =
        ppi_tree_call(tree, &contact, message, message,
                      ppi_min(deadline, ppi_deadline_in(ACK_TIMEOUT)), &channel, &ignored);
    ppi_channel_close(&channel);
    return status == PP_OK;
}

/* Forwards the abort on behalf of the rank at `silent`, to all its neighbours but `from`. */
static void bypass(const struct ppi_tree *tree, uint32_t silent, uint32_t from, uint64_t deadline)
{
    const struct ppi_boot_abort abort = {tree->abort.exit_code, silent};
    for (size_t edge = 0; edge < PPI_TREE_EDGES && ppi_time_until(deadline) > 0; edge++) {
        const uint32_t next = ppi_tree_neighbour(tree->size, silent, edge);
        if (next != PPI_NO_POSITION && next != from && !send_directly(tree, next, abort, deadline))
            bypass(tree, next, silent, deadline);
    }
}

static void await_acknowledgements(struct ppi_tree *tree, uint32_t from)
{
    const uint64_t deadline = ppi_deadline_in(ACK_TIMEOUT);
    for (size_t edge = 0; edge < PPI_TREE_EDGES; edge++) {
        const struct ppi_lifeline *lifeline = &tree->lifelines[edge];
        /* If the abort bypassed this neighbour to get here, the rank that acts for the neighbour
         * needs time to reach the neighbour's other neighbours. */
        const bool was_bypassed = ppi_tree_neighbour(tree->size, tree->position, edge) == from;
        while (lifeline->abort == PPI_ABORT_UNSEEN &&
               (ppi_lifeline_is_up(lifeline) || was_bypassed) && ppi_time_until(deadline) > 0)
            ppi_tree_poll(tree, NULL, deadline);
    }
}

static bool is_spreading(const struct ppi_lifeline *lifeline)
{
    return lifeline->abort == PPI_ABORT_AT_NEIGHBOUR && ppi_lifeline_is_up(lifeline);
}

/* The tree saturation algorithm: a rank sends ABORT_DONE on an edge once it has received ABORT_DONE
 * on all its other edges. The leaves start and no rank leads, so many ranks may abort at once. */
static void await_all_ranks(struct ppi_tree *tree, uint64_t deadline)
{
    bool is_sent[PPI_TREE_EDGES] = {false};
    for (;;) {
        size_t spreading = 0;
        for (size_t edge = 0; edge < PPI_TREE_EDGES; edge++)
            spreading += is_spreading(&tree->lifelines[edge]);
        for (size_t edge = 0; edge < PPI_TREE_EDGES; edge++) {
            struct ppi_lifeline *lifeline = &tree->lifelines[edge];
            if (!is_sent[edge] && spreading == (is_spreading(lifeline) ? 1 : 0)) {
                ppi_lifeline_send(lifeline, PPI_BOOT_ABORT_DONE, NULL, 0);
                is_sent[edge] = true;
            }
        }
        if (spreading == 0 || ppi_time_until(deadline) == 0)
            return;
        ppi_tree_poll(tree, NULL, deadline);
    }
}

static _Noreturn void forward_and_exit(struct ppi_tree *tree)
{
    const struct ppi_boot_abort received = tree->abort;
    const struct ppi_boot_abort onward = {received.exit_code, tree->position};
    const uint64_t deadline = ppi_deadline_in(ABORT_TIMEOUT);
    ppi_abort_flush_output();
    for (size_t edge = 0; edge < PPI_TREE_EDGES; edge++)
        ppi_lifeline_send(&tree->lifelines[edge], PPI_BOOT_ABORT, &onward, sizeof onward);
    await_acknowledgements(tree, received.from);

    /* Until the contacts have been exchanged, this rank has no address to connect to. */
    for (size_t edge = 0; edge < PPI_TREE_EDGES && tree->lost_ranks; edge++) {
        const struct ppi_lifeline *lifeline = &tree->lifelines[edge];
        const uint32_t next = ppi_tree_neighbour(tree->size, tree->position, edge);
        if (next == PPI_NO_POSITION || next == received.from || lifeline->abort != PPI_ABORT_UNSEEN)
            continue;
        /* The neighbour at the end of a broken lifeline may still be running. */
        if (ppi_lifeline_is_up(lifeline) || !send_directly(tree, next, onward, deadline))
            bypass(tree, next, tree->position, deadline);
    }
    await_all_ranks(tree, deadline);
    if (tree->finalize_launcher)
        tree->finalize_launcher();
    ppi_abort_exit(received.exit_code);
}

void ppi_abort_if_requested(struct ppi_tree *tree)
{
    ppi_assert_tree_locked(tree);
    if (tree->is_aborting)
        forward_and_exit(tree);
}

void ppi_abort_job(struct ppi_tree *tree, int exit_code)
{
    /* Only start-up holds the lock for long. The other ranks' start-up then fails when this process
     * ends. pthread_mutex_timedlock would depend on the wall clock. */
    const uint64_t deadline = ppi_deadline_in(ABORT_TIMEOUT);
    while (pthread_mutex_trylock(&tree->lock) != 0) {
        if (ppi_time_until(deadline) == 0)
            ppi_abort_exit(exit_code);
        ppi_poll_until(NULL, 0, ppi_deadline_in(PPI_MILLISECOND));
    }
    tree->is_aborting = true;
    tree->abort = (struct ppi_boot_abort){exit_code, tree->position};
    forward_and_exit(tree);
}
