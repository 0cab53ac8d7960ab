/* Accepts connections to this rank, and dispatches the messages that arrive on its lifelines. */
#include "bootstrap/tree/tree.h"

#include <errno.h>
#include <string.h>

#include "bootstrap/tree/contact.h"
#include "system/deadline.h"
#include "system/descriptors.h"
#include "system/net/call.h"

void ppi_tree_init(struct ppi_tree *tree, const struct ppi_settings *settings, int rank, int size)
{
    *tree = (struct ppi_tree){
        .settings = settings, .timeout = settings->bootstrap_timeout, .rank = rank, .size = size};
    pthread_mutex_init(&tree->lock, NULL);
    for (size_t i = 0; i < PPI_MAX_LIFELINES; i++)
        tree->lifelines[i] = (struct ppi_lifeline){.tree = tree, .channel = PPI_NO_CHANNEL};
}

void ppi_tree_free(struct ppi_tree *tree)
{
    ppi_listener_close(&tree->listener);
    for (size_t i = 0; i < PPI_MAX_LIFELINES; i++) {
        ppi_lifeline_close(&tree->lifelines[i]);
        ppi_message_free(&tree->lifelines[i].allgather_part);
    }
    ppi_inquiry_end(&tree->inquiry);
    ppi_contact_table_free(&tree->contacts);
    ppi_lost_ranks_release(tree->lost_ranks);
    pthread_mutex_destroy(&tree->lock);
    explicit_bzero(&tree->key, sizeof tree->key);
}

struct ppi_credentials ppi_tree_credentials(const struct ppi_tree *tree, uint32_t rank)
{
    const uint64_t label = ppi_sign_word(&tree->key, "label", &rank, sizeof rank);
    return (struct ppi_credentials){PPI_WIRE_VERSION, label, tree->key};
}

pp_status ppi_tree_call(const struct ppi_tree *tree, const struct ppi_boot_contact *callee,
                        struct ppi_message_buffer request, struct ppi_message_buffer answer,
                        uint64_t deadline, struct ppi_channel *channel, struct ppi_error *error)
{
    const struct ppi_boot_contact_text text = ppi_boot_contact_text(callee);
    const struct ppi_credentials credentials = ppi_tree_credentials(tree, callee->rank);
    struct ppi_net_call call = {
        .who = text.who,
        .hosts = text.hosts,
        .config = {.credentials = &credentials, .request = request, .answer = answer},
        .deadline = deadline,
        .timeout = tree->timeout};
    return ppi_net_call(&call, channel, error);
}

static void attach_child(struct ppi_tree *tree, struct ppi_incoming *incoming,
                         struct ppi_boot_attach child)
{
    const uint32_t edge = child.position - tree->position * PPI_TREE_FANOUT;
    if (edge == PPI_TREE_PARENT || edge >= PPI_TREE_EDGES || tree->contacts.by_rank ||
        child.position >= (uint32_t)tree->size ||
        tree->lifelines[edge].state != PPI_LIFELINE_CLOSED) {
        ppi_listener_refuse(&tree->listener, incoming, "rank %d has no position %u free",
                            tree->rank, child.position);
        return;
    }
    ppi_lifeline_attach(&tree->lifelines[edge], (int)child.rank, &incoming->channel);
    ppi_lifeline_send(&tree->lifelines[edge], PPI_BOOT_ATTACHED, NULL, 0);
}

static void handle_request(void *user, struct ppi_incoming *incoming,
                           const struct ppi_message *request)
{
    struct ppi_tree *tree = user;
    struct ppi_boot_attach sender;
    if (ppi_message_is(request, PPI_BOOT_ATTACH, &sender, sizeof sender)) {
        attach_child(tree, incoming, sender);
    } else if (ppi_message_is(request, PPI_BOOT_ABORT, &tree->abort, sizeof tree->abort)) {
        tree->is_aborting = true;
        ppi_channel_send_now(&incoming->channel, PPI_BOOT_ABORT, &tree->abort, sizeof tree->abort);
    } else if (ppi_message_is(request, PPI_BOOT_JOIN, &sender, sizeof sender) && tree->detector &&
               !tree->is_aborting) {
        struct ppi_lifeline accepted = {.tree = tree, .channel = PPI_NO_CHANNEL};
        ppi_lifeline_attach(&accepted, (int)sender.rank, &incoming->channel);
        tree->accept(tree->detector, &accepted);
        ppi_lifeline_close(&accepted);
    }
}

void ppi_tree_listen(struct ppi_tree *tree, int fd, const struct ppi_key *secret,
                     struct ppi_nonce salt)
{
    tree->key = ppi_sign(secret, "job", &salt, sizeof salt);
    const struct ppi_credentials credentials = ppi_tree_credentials(tree, (uint32_t)tree->rank);
    const struct ppi_listener_config config = {&credentials, handle_request, tree,
                                               .backlog = PPI_TREE_BACKLOG};
    ppi_listener_open(&tree->listener, fd, &config);
}

void ppi_tree_forward_failure(struct ppi_tree *tree)
{
    const char *reason = tree->failure.text;
    for (size_t i = 0; i < PPI_MAX_LIFELINES && *reason; i++)
        ppi_lifeline_send(&tree->lifelines[i], PPI_BOOT_FAILURE, reason, strlen(reason));
}

void ppi_tree_fail(struct ppi_tree *tree, const char *reason)
{
    ppi_error_set(&tree->failure, "%s", reason);
    ppi_tree_forward_failure(tree);
}

static void receive_failure(struct ppi_tree *tree, const char *reason)
{
    if (*tree->failure.text)
        return;
    ppi_error_set(&tree->failure, "%s", reason);
    if (tree->forwards_failure_on_arrival)
        ppi_tree_forward_failure(tree);
}

/* Returns false if the message is malformed. May take over the message. */
static bool dispatch(struct ppi_tree *tree, struct ppi_lifeline *lifeline,
                     struct ppi_message *message)
{
    const bool is_from_parent = lifeline == &tree->lifelines[PPI_TREE_PARENT];
    struct ppi_boot_abort abort;
    if (message->type == (is_from_parent ? PPI_BOOT_TABLE : PPI_BOOT_GATHER) &&
        !lifeline->allgather_part.type) {
        lifeline->allgather_part = *message;
        *message = (struct ppi_message){0};
    } else if (ppi_message_is(message, PPI_BOOT_ABORT, &abort, sizeof abort)) {
        if (!tree->is_aborting)
            tree->abort = abort;
        tree->is_aborting = true;
        lifeline->abort = PPI_ABORT_AT_NEIGHBOUR;
    } else if (message->type == PPI_BOOT_ABORT_DONE) {
        lifeline->abort = PPI_ABORT_AT_ALL;
    } else if (message->type == PPI_BOOT_FAILURE) {
        receive_failure(tree, ppi_message_text(message));
    } else if (tree->detector) {
        return tree->receive(tree->detector, lifeline, message);
    } else {
        /* A loss notice can come this early only behind a failure, which ends the start anyway. */
        return message->type == PPI_BOOT_LOSSES;
    }
    return true;
}

static void receive_on(struct ppi_tree *tree, struct ppi_lifeline *lifeline)
{
    while (ppi_lifeline_is_up(lifeline)) {
        struct ppi_message message = {0};
        const enum ppi_read_result reading =
            ppi_channel_read(&lifeline->channel, PPI_LARGE_MESSAGE, &message);
        if (reading == PPI_READ_LATER)
            return;
        if (reading == PPI_READ_END || !dispatch(tree, lifeline, &message)) {
            lifeline->error = reading == PPI_READ_END ? errno : EPROTO;
            lifeline->state = PPI_LIFELINE_BROKEN;
        }
        ppi_message_free(&message);
    }
}

void ppi_tree_receive(struct ppi_tree *tree)
{
    ppi_assert_tree_locked(tree);
    for (size_t i = 0; i < PPI_MAX_LIFELINES; i++)
        receive_on(tree, &tree->lifelines[i]);
}

int ppi_tree_serve(struct ppi_tree *tree)
{
    ppi_tree_receive(tree);
    return ppi_listener_serve(&tree->listener);
}

int ppi_tree_poll(struct ppi_tree *tree, struct ppi_listener *other, uint64_t deadline)
{
    struct pollfd fds[PPI_TREE_FDS + 1 + PPI_TREE_BACKLOG];
    size_t count = 0;
    for (size_t edge = 0; edge < PPI_TREE_EDGES; edge++)
        if (ppi_lifeline_is_up(&tree->lifelines[edge]))
            ppi_lifeline_watch(&tree->lifelines[edge], fds, &count);
    deadline = ppi_min(deadline, ppi_listener_watch(&tree->listener, fds, &count));
    if (other)
        deadline = ppi_min(deadline, ppi_listener_watch(other, fds, &count));
    ppi_poll_until(fds, count, deadline);
    const int error = ppi_tree_serve(tree);
    return !error && other ? ppi_listener_serve(other) : error;
}

pp_status ppi_tree_check(const struct ppi_tree *tree)
{
    if (*tree->failure.text)
        return ppi_fail(PP_ERR_BOOTSTRAP, "%s", tree->failure.text);
    for (size_t i = 0; i < PPI_TREE_EDGES; i++) {
        const struct ppi_lifeline *lifeline = &tree->lifelines[i];
        if (lifeline->state != PPI_LIFELINE_BROKEN)
            continue;
        if (lifeline->error == ECONNRESET)
            return ppi_fail(PP_ERR_BOOTSTRAP,
                            "rank %d left during start-up; its own output should say why",
                            lifeline->rank);
        return ppi_fail(PP_ERR_BOOTSTRAP, "rank %d lost rank %d during start-up: %s", tree->rank,
                        lifeline->rank, ppi_errno_text(lifeline->error).text);
    }
    return PP_OK;
}
