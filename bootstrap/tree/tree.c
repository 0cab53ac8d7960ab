/* Keeps the lifelines: who is at their ends, and what has come in on them. */
#include "bootstrap/tree/tree.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bootstrap/membership/arbitration.h"
#include "bootstrap/membership/lifelines.h"
#include "bootstrap/membership/loss_notices.h"
#include "bootstrap/membership/partition.h"
#include "bootstrap/membership/shutdown.h"
#include "system/descriptors.h"
#include "system/net/connector.h"

void ppi_tree_init(struct ppi_tree *tree, const struct ppi_settings *settings, int rank, int size)
{
    *tree = (struct ppi_tree){.settings = settings, .rank = rank, .size = size, .wake_fd = -1};
    pthread_mutex_init(&tree->lock, NULL);
    for (size_t i = 0; i < PPI_ALL_LIFELINES; i++)
        tree->lifelines[i] = (struct ppi_lifeline){.channel = PPI_NO_CHANNEL, .place = PPI_NOWHERE};
}

void ppi_tree_free(struct ppi_tree *tree)
{
    ppi_listener_close(&tree->listener);
    for (size_t i = 0; i < PPI_ALL_LIFELINES; i++) {
        ppi_channel_close(&tree->lifelines[i].channel);
        ppi_connector_free(tree->lifelines[i].connector);
        ppi_message_free(&tree->lifelines[i].held);
        ppi_claims_drop(&tree->lifelines[i]);
    }
    ppi_inquiry_end(&tree->inquiry);
    ppi_contact_table_free(&tree->atlas);
    free(tree->guard.fates);
    free(tree->guard.losses);
    pthread_mutex_destroy(&tree->lock);
    explicit_bzero(&tree->key, sizeof tree->key);
}

bool ppi_tree_neighbour(const struct ppi_tree *tree, uint32_t place, size_t lifeline,
                        uint32_t *neighbour)
{
    if (lifeline == PPI_TREE_PARENT) {
        *neighbour = place > 0 ? (place - 1) / PPI_TREE_FANOUT : 0;
        return place > 0;
    }
    *neighbour = place * PPI_TREE_FANOUT + (uint32_t)lifeline;
    return *neighbour < (uint32_t)tree->size;
}

struct ppi_credentials ppi_tree_credentials(const struct ppi_tree *tree, uint32_t rank)
{
    const uint64_t label = ppi_sign_word(&tree->key, "label", &rank, sizeof rank);
    return (struct ppi_credentials){PPI_WIRE_VERSION, label, tree->key};
}

static void attach_child(struct ppi_tree *tree, struct ppi_incoming *caller,
                         struct ppi_boot_attach child)
{
    for (size_t i = 1; i < PPI_TREE_LIFELINES; i++) {
        struct ppi_lifeline *lifeline = &tree->lifelines[i];
        uint32_t place;
        if (ppi_tree_neighbour(tree, tree->place, i, &place) && place == child.place &&
            lifeline->channel.fd < 0) {
            ppi_channel_say(&caller->channel, PPI_BOOT_ATTACHED, NULL, 0);
            lifeline->channel = ppi_channel_take(&caller->channel);
            lifeline->rank = (int)child.rank;
            return;
        }
    }
    ppi_listener_refuse(&tree->listener, caller, "rank %d has no place %u free", tree->rank,
                        child.place);
}

static void take_request(void *user, struct ppi_incoming *caller, const struct ppi_message *request)
{
    struct ppi_tree *tree = user;
    struct ppi_boot_attach child;
    if (ppi_message_is(request, PPI_BOOT_ATTACH, &child, sizeof child)) {
        attach_child(tree, caller, child);
    } else if (ppi_message_is(request, PPI_BOOT_JOIN, &child, sizeof child)) {
        ppi_mend_accept(tree, &caller->channel, child.place);
    } else if (ppi_message_is(request, PPI_BOOT_ABORT, &tree->abort, sizeof tree->abort)) {
        tree->abort_heard = true;
        ppi_channel_say(&caller->channel, PPI_BOOT_ABORT, &tree->abort, sizeof tree->abort);
    }
}

void ppi_tree_listen(struct ppi_tree *tree, int fd)
{
    const struct ppi_credentials credentials = ppi_tree_credentials(tree, (uint32_t)tree->rank);
    const struct ppi_listener_config config = {&credentials, take_request, tree,
                                               .backlog = PPI_TREE_BACKLOG};
    ppi_listener_open(&tree->listener, fd, &config);
}

void ppi_tree_pass_on_failure(struct ppi_tree *tree)
{
    for (size_t i = 0; i < PPI_ALL_LIFELINES; i++)
        if (ppi_lifeline_is_up(&tree->lifelines[i]))
            ppi_channel_say(&tree->lifelines[i].channel, PPI_BOOT_FAILURE, tree->failure,
                            strlen(tree->failure));
}

static void take_failure(struct ppi_tree *tree, const char *sentence)
{
    if (*tree->failure || !*sentence)
        return;
    snprintf(tree->failure, sizeof tree->failure, "%s", sentence);
    /* Until then, the next allgather fails, and does it. */
    if (tree->guard.stage != PPI_NOT_GUARDING)
        ppi_tree_pass_on_failure(tree);
}

static void take_message(struct ppi_tree *tree, struct ppi_lifeline *lifeline,
                         struct ppi_message *message)
{
    bool from_parent = lifeline == &tree->lifelines[PPI_TREE_PARENT];
    struct ppi_boot_abort abort;
    if (message->type == (from_parent ? PPI_BOOT_TABLE : PPI_BOOT_GATHER) && !lifeline->held.type) {
        lifeline->held = *message;
        return;
    }
    if (ppi_message_is(message, PPI_BOOT_ABORT, &abort, sizeof abort)) {
        if (!tree->abort_heard)
            tree->abort = abort;
        tree->abort_heard = lifeline->aborting = true;
    } else if (message->type == PPI_BOOT_ALL_TOLD) {
        lifeline->all_told = true;
    } else if (message->type == PPI_BOOT_FAILURE) {
        take_failure(tree, ppi_message_text(message));
    } else if (!ppi_news_take(tree, lifeline, message) &&
               !ppi_dispute_take(tree, lifeline, message) &&
               !ppi_parting_take(tree, lifeline, message)) {
        lifeline->end = EPROTO;
    }
    ppi_message_free(message);
}

static void hear(struct ppi_tree *tree, struct ppi_lifeline *lifeline)
{
    while (!lifeline->end) {
        struct ppi_message message;
        enum ppi_reading reading =
            ppi_channel_read(&lifeline->channel, PPI_LARGE_MESSAGE, &message);
        if (reading == PPI_READ_LATER)
            return;
        if (reading == PPI_READ_END)
            lifeline->end = errno;
        else
            take_message(tree, lifeline, &message);
    }
}

void ppi_tree_hear(struct ppi_tree *tree)
{
    for (size_t i = 0; i < PPI_ALL_LIFELINES; i++)
        if (tree->lifelines[i].channel.fd >= 0)
            hear(tree, &tree->lifelines[i]);
}

uint64_t ppi_tree_watch(const struct ppi_tree *tree, struct pollfd *fds, size_t *count)
{
    for (size_t i = 0; i < PPI_TREE_LIFELINES; i++)
        if (ppi_lifeline_is_up(&tree->lifelines[i]))
            fds[(*count)++] =
                (struct pollfd){.fd = tree->lifelines[i].channel.fd, .events = POLLIN};
    return ppi_listener_watch(&tree->listener, fds, count);
}

int ppi_tree_serve(struct ppi_tree *tree)
{
    ppi_tree_hear(tree);
    return ppi_listener_serve(&tree->listener);
}

pp_status ppi_tree_check(const struct ppi_tree *tree)
{
    if (*tree->failure)
        return ppi_fail(PP_ERR_BOOTSTRAP, "%s", tree->failure);
    for (size_t i = 0; i < PPI_TREE_LIFELINES; i++) {
        const struct ppi_lifeline *lifeline = &tree->lifelines[i];
        if (lifeline->end == ECONNRESET)
            return ppi_fail(PP_ERR_BOOTSTRAP,
                            "rank %d left during start-up; its own output should say why",
                            lifeline->rank);
        if (lifeline->end)
            return ppi_fail(PP_ERR_BOOTSTRAP, "rank %d lost rank %d during start-up: %s",
                            tree->rank, lifeline->rank, ppi_errno_text(lifeline->end).text);
    }
    return PP_OK;
}

pp_status ppi_tree_spread_failure(struct ppi_tree *tree, pp_status status)
{
    snprintf(tree->failure, sizeof tree->failure, "%s", pp_last_error());
    ppi_tree_pass_on_failure(tree);
    return status;
}

void ppi_lifeline_say(struct ppi_lifeline *lifeline, enum ppi_message_type type, const void *body,
                      size_t size)
{
    if (!ppi_lifeline_is_up(lifeline))
        return;
    /* Reading finds the end, after whatever the neighbour had to say. */
    if (!ppi_channel_say(&lifeline->channel, type, body, size))
        shutdown(lifeline->channel.fd, SHUT_RDWR);
}
