/* The other ranks' side of the address exchange. A rank gets its position from the root, connects
 * to its parent, and waits for its children. */
#include "bootstrap/exchange/exchange.h"

#include <errno.h>
#include <unistd.h>

#include "bootstrap/exchange/allgather.h"
#include "bootstrap/tree/contact.h"
#include "system/deadline.h"
#include "system/descriptors.h"
#include "system/net/call.h"
#include "system/net/socket.h"

/* The state of this rank's call to the root. */
struct root_call {
    struct ppi_net_call call;
    struct ppi_tree *tree;
    uint64_t deadline;
    struct ppi_boot_arrival arrival;
    struct ppi_ip *root_address;
    int listener;
    pp_status status; /* Of opening the listener. */
};

/* This rank opens its listener only after the root has answered, so that it cannot take the port on
 * which the root is about to listen. */
static int prepare_arrival(void *user, const struct ppi_connector_attempt *attempt, void *request)
{
    struct root_call *state = user;
    const union ppi_endpoint local = ppi_bound_to(attempt->channel.fd);
    if (state->listener < 0)
        state->status = ppi_boot_contact_open(
            state->tree->settings, state->tree->rank, ppi_endpoint_ip(&local),
            attempt->handshake.loopback_only, &state->listener, &state->arrival.contact);
    *state->root_address = ppi_endpoint_ip(&attempt->candidate.to);
    state->arrival.time_left = ppi_time_until(state->deadline);
    memcpy(request, &state->arrival, sizeof state->arrival);
    state->call.deadline = state->deadline + PPI_EXCHANGE_GRACE;
    return state->status == PP_OK ? 0 : ECANCELED;
}

static pp_status check_root_call(void *user)
{
    struct root_call *state = user;
    return state->status == PP_OK ? ppi_inquiry_check(&state->tree->inquiry) : state->status;
}

/* On success, this rank has its position and listens. `channel` is the connection to the root. */
static pp_status call_root(struct ppi_tree *tree, const struct ppi_root *root,
                           struct ppi_boot_contact *contact, struct ppi_boot_position *answer,
                           struct ppi_channel *channel, struct ppi_ip *root_address)
{
    struct root_call state = {
        .call = {.who = root->name,
                 .hosts = root->hosts,
                 .may_be_late = root->may_be_late,
                 .config = {.credentials = &root->credentials,
                            .request = {PPI_BOOT_ARRIVAL, &state.arrival, sizeof state.arrival},
                            .answer = {PPI_BOOT_POSITION, answer, sizeof *answer},
                            .before_request = prepare_arrival,
                            .user = &state},
                 .deadline = root->deadline,
                 .timeout = tree->timeout,
                 .check = check_root_call},
        .tree = tree,
        .deadline = root->deadline,
        .arrival.size = (uint64_t)tree->size,
        .root_address = root_address,
        .listener = -1};
    ppi_pprun_note_start(root->name);
    pp_status status = ppi_net_call(&state.call, channel, ppi_thread_error());
    if (status == PP_OK && (answer->position == 0 || answer->position >= (uint32_t)tree->size))
        status = ppi_fail(PP_ERR_BOOTSTRAP, "%s gave this rank position %u, in a job of %d",
                          root->name, answer->position, tree->size);
    *contact = state.arrival.contact;
    contact->location = (uint8_t)answer->location;
    ppi_boot_contact_use_root_address(&answer->parent, *root_address);
    tree->position = contact->position = answer->position;
    if (status == PP_OK)
        ppi_tree_listen(tree, state.listener, &root->credentials.key, answer->salt);
    else
        ppi_discard(state.listener);
    return status;
}

static pp_status call_parent(struct ppi_tree *tree, const struct ppi_boot_contact *parent,
                             uint64_t deadline, struct ppi_channel *channel)
{
    struct ppi_boot_attach self = {(uint32_t)tree->rank, tree->position};
    const struct ppi_message_buffer request = {PPI_BOOT_ATTACH, &self, sizeof self};
    ppi_pprun_note_start(ppi_boot_contact_text(parent).who);
    return ppi_tree_call(tree, parent, request,
                         (struct ppi_message_buffer){.type = PPI_BOOT_ATTACHED}, deadline, channel,
                         ppi_thread_error());
}

static pp_status await_children(struct ppi_tree *tree, const struct ppi_boot_contact *contact,
                                uint64_t deadline)
{
    pp_status status = PP_OK;
    ppi_pprun_note_start("ranks that have yet to join");
    for (size_t edge = 1; edge <= ppi_tree_child_count(tree->size, tree->position); edge++) {
        while (status == PP_OK && tree->lifelines[edge].state == PPI_LIFELINE_CLOSED) {
            if (ppi_time_until(deadline) == 0)
                return ppi_fail(PP_ERR_BOOTSTRAP,
                                "a rank did not reach %s at %s within %s; its own output should "
                                "say why. Behind a firewall, set PP_PORT_RANGE to ports that are "
                                "open",
                                ppi_boot_contact_text(contact).who,
                                ppi_boot_contact_text(contact).hosts,
                                ppi_time_text(tree->timeout).text);
            status = ppi_exchange_wait(tree, NULL, deadline);
            if (status == PP_OK)
                status = ppi_tree_check(tree);
        }
    }
    return status;
}

pp_status ppi_exchange_as_non_root(struct ppi_tree *tree, const struct ppi_root *root,
                                   struct ppi_boot_contact *contact, struct ppi_ip *root_address)
{
    struct ppi_boot_position answer = {0};
    struct ppi_channel channel = PPI_NO_CHANNEL;
    pp_status status = call_root(tree, root, contact, &answer, &channel, root_address);
    /* For a child of the root, the connection to the root becomes the lifeline. */
    if (status != PP_OK || tree->position > PPI_TREE_FANOUT)
        ppi_channel_close(&channel);
    if (status == PP_OK && tree->position > PPI_TREE_FANOUT)
        status = call_parent(tree, &answer.parent, root->deadline, &channel);
    if (status != PP_OK)
        return status;
    ppi_lifeline_attach(&tree->lifelines[PPI_TREE_PARENT], (int)answer.parent.rank, &channel);
    return await_children(tree, contact, root->deadline + PPI_EXCHANGE_GRACE);
}
