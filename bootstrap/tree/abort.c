/* An abort floods the tree. Each rank answers in kind, and one that does not is bypassed: a job is
 * often aborted just because one of its ranks has died. Nobody exits before all have heard,
 * or a rank that is farther away would see a lost peer first, and exit with a code of its own. */
#include "bootstrap/tree/abort.h"

#include <stdio.h>
#include <unistd.h>

#include "bootstrap/membership/loss_notices.h"
#include "bootstrap/tree/contact.h"
#include "system/deadline.h"
#include "system/net/call.h"

#define ANSWER_TIME PPI_SECOND
#define ABORT_TIME (8 * PPI_SECOND)

static void flush_if_ready(FILE *stream)
{
    if (ftrylockfile(stream) != 0)
        return;
    /* Any other event means a closed pipe, and so SIGPIPE. */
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
    /* Not exit: other threads still run, in a program whose destructors may wait for its peers. */
    _exit(exit_code);
}

static bool tell(const struct ppi_tree *tree, uint32_t place, struct ppi_boot_abort abort,
                 uint64_t deadline)
{
    if (ppi_is_lost(tree, place))
        return false;
    const struct ppi_boot_contact listing = ppi_contact_table_get(&tree->atlas, place);
    const struct ppi_boot_contact_text text = ppi_boot_contact_text(&listing);
    const struct ppi_credentials credentials = ppi_tree_credentials(tree, listing.rank);
    const struct ppi_message_buffer message = {PPI_BOOT_ABORT, &abort, sizeof abort};
    struct ppi_call call = {
        .who = text.who,
        .hosts = text.hosts,
        .config = {.credentials = &credentials, .request = message, .answer = message},
        .deadline = ppi_min(deadline, ppi_deadline_in(ANSWER_TIME))};
    struct ppi_channel channel = PPI_NO_CHANNEL;
    struct ppi_error ignored;
    const pp_status status = ppi_call(&call, &channel, &ignored);
    ppi_channel_close(&channel);
    return status == PP_OK;
}

/* Does the part of the rank at `silent`, which would have heard from the one at `from`. */
static void stand_in(const struct ppi_tree *tree, uint32_t silent, uint32_t from, uint64_t deadline)
{
    const struct ppi_boot_abort abort = {tree->abort.exit_code, silent};
    for (size_t i = 0; i < PPI_TREE_LIFELINES && ppi_time_until(deadline) > 0; i++) {
        uint32_t next;
        if (ppi_tree_neighbour(tree, silent, i, &next) && next != from &&
            !tell(tree, next, abort, deadline))
            stand_in(tree, next, silent, deadline);
    }
}

/* Whether this rank still has to see to that side of the tree. */
static bool is_untold(const struct ppi_tree *tree, size_t lifeline, uint32_t from, uint32_t *place)
{
    return ppi_tree_neighbour(tree, tree->place, lifeline, place) && *place != from &&
           !tree->lifelines[lifeline].aborting;
}

static void listen_until(struct ppi_tree *tree, uint64_t deadline)
{
    struct pollfd fds[PPI_TREE_FDS];
    size_t count = 0;
    const uint64_t wake = ppi_min(deadline, ppi_tree_watch(tree, fds, &count));
    ppi_poll_until(fds, count, wake);
    ppi_tree_serve(tree);
}

static void await_answers(struct ppi_tree *tree, uint32_t from)
{
    uint64_t deadline = ppi_deadline_in(ANSWER_TIME);
    for (size_t i = 0; i < PPI_TREE_LIFELINES; i++) {
        const struct ppi_lifeline *lifeline = &tree->lifelines[i];
        uint32_t place;
        /* If the abort came past this neighbour, whoever stands in needs time for the others. */
        while (ppi_tree_neighbour(tree, tree->place, i, &place) && !lifeline->aborting &&
               (!lifeline->end || place == from) && ppi_time_until(deadline) > 0)
            listen_until(tree, deadline);
    }
}

static bool is_awaited(const struct ppi_lifeline *lifeline)
{
    return lifeline->aborting && !lifeline->all_told && !lifeline->end;
}

/* A neighbour is told that this side has heard once all the other neighbours have said so of
 * theirs. That starts at the leaves, and needs no leader, so any number of ranks may abort. */
static void await_all_told(struct ppi_tree *tree, uint64_t deadline)
{
    bool said[PPI_TREE_LIFELINES] = {false};
    for (;;) {
        size_t awaited = 0;
        for (size_t i = 0; i < PPI_TREE_LIFELINES; i++)
            awaited += is_awaited(&tree->lifelines[i]);
        for (size_t i = 0; i < PPI_TREE_LIFELINES; i++) {
            struct ppi_lifeline *lifeline = &tree->lifelines[i];
            if (!said[i] && lifeline->channel.fd >= 0 && awaited == (is_awaited(lifeline) ? 1 : 0))
                said[i] = ppi_channel_say(&lifeline->channel, PPI_BOOT_ALL_TOLD, NULL, 0);
        }
        if (awaited == 0 || ppi_time_until(deadline) == 0)
            return;
        listen_until(tree, deadline);
    }
}

void ppi_abort_obey(struct ppi_tree *tree)
{
    const struct ppi_boot_abort heard = tree->abort, onward = {heard.exit_code, tree->place};
    uint64_t deadline = ppi_deadline_in(ABORT_TIME);
    ppi_abort_flush_output();
    for (size_t i = 0; i < PPI_TREE_LIFELINES; i++)
        if (tree->lifelines[i].channel.fd >= 0)
            ppi_channel_say(&tree->lifelines[i].channel, PPI_BOOT_ABORT, &onward, sizeof onward);
    await_answers(tree, heard.from);

    for (size_t i = 0; i < PPI_TREE_LIFELINES && tree->guard.fates; i++) {
        uint32_t place;
        /* A lifeline may have broken with the neighbour none the worse. */
        if (is_untold(tree, i, heard.from, &place) &&
            !(tree->lifelines[i].end && tell(tree, place, onward, deadline)))
            stand_in(tree, place, tree->place, deadline);
    }
    await_all_told(tree, deadline);
    if (tree->goodbye)
        tree->goodbye();
    ppi_abort_exit(heard.exit_code);
}

void ppi_abort_obey_if_heard(struct ppi_tree *tree)
{
    /* A thread that obeys keeps the lock until the process ends. */
    pthread_mutex_lock(&tree->lock);
    ppi_tree_hear(tree);
    if (tree->abort_heard)
        ppi_abort_obey(tree);
    pthread_mutex_unlock(&tree->lock);
}

void ppi_abort_job(struct ppi_tree *tree, int exit_code)
{
    /* Held for long, it is held by a start-up, whose neighbours fail when this process ends. */
    const struct timespec limit = ppi_wall_clock_at(ppi_deadline_in(ABORT_TIME));
    if (pthread_mutex_timedlock(&tree->lock, &limit) != 0)
        ppi_abort_exit(exit_code);
    tree->abort_heard = true;
    tree->abort = (struct ppi_boot_abort){exit_code, tree->place};
    ppi_abort_obey(tree);
}
