/* Every other rank's side of the meeting: call the root, then the parent, then await children. */
#include "bootstrap/exchange/exchange.h"

#include <errno.h>
#include <unistd.h>

#include "bootstrap/exchange/allgather.h"
#include "bootstrap/membership/thread.h"
#include "bootstrap/tree/contact.h"
#include "system/deadline.h"
#include "system/net/call.h"
#include "system/net/socket.h"

/* The state of this rank's call to the root. */
struct root_call {
    struct ppi_call call;
    struct ppi_tree *tree;
    uint64_t deadline;
    struct ppi_boot_arrival arrival;
    int listener;
    pp_status status; /* Of opening the listener. */
};

/* This rank listens only once the root does, and so cannot take the root's port. */
static int prepare_arrival(void *user, const struct ppi_outgoing *attempt, void *request)
{
    struct root_call *root = user;
    const union ppi_endpoint near = ppi_bound_to(attempt->channel.fd);
    if (root->listener < 0)
        root->status = ppi_boot_contact_open(
            root->tree->settings, root->tree->rank, ppi_endpoint_ip(&near),
            attempt->handshake.loopback_only, &root->listener, &root->arrival.listing);
    root->arrival.patience = ppi_time_until(root->deadline);
    memcpy(request, &root->arrival, sizeof root->arrival);
    root->call.deadline = root->deadline + PPI_TREE_GRACE;
    return root->status == PP_OK ? 0 : ECANCELED;
}

static pp_status check_root_call(void *user)
{
    struct root_call *root = user;
    return root->status == PP_OK ? ppi_inquiry_check(&root->tree->inquiry) : root->status;
}

static pp_status call_root(struct ppi_tree *tree, const struct ppi_root *meeting, int *listener,
                           struct ppi_boot_contact *listing, struct ppi_boot_place *place)
{
    struct root_call root = {
        .call = {.who = meeting->who,
                 .hosts = meeting->hosts,
                 .may_be_late = meeting->root_may_be_late,
                 .config = {.credentials = &meeting->credentials,
                            .request = {PPI_BOOT_ARRIVAL, &root.arrival, sizeof root.arrival},
                            .answer = {PPI_BOOT_PLACE, place, sizeof *place},
                            .before_request = prepare_arrival,
                            .user = &root},
                 .deadline = meeting->deadline,
                 .timeout = tree->settings->bootstrap_timeout,
                 .check = check_root_call},
        .tree = tree,
        .deadline = meeting->deadline,
        .arrival.size = (uint64_t)tree->size,
        .listener = -1};
    ppi_pprun_note_start(meeting->who);
    struct ppi_channel *parent = &tree->lifelines[PPI_TREE_PARENT].channel;
    const pp_status status = ppi_call(&root.call, parent, ppi_thread_error());
    if (place->place > PPI_TREE_FANOUT)
        ppi_channel_close(parent);
    *listener = root.listener;
    *listing = root.arrival.listing;
    return status;
}

static pp_status call_parent(struct ppi_tree *tree, const struct ppi_boot_contact *parent,
                             uint64_t deadline)
{
    const struct ppi_boot_contact_text text = ppi_boot_contact_text(parent);
    const struct ppi_credentials credentials = ppi_tree_credentials(tree, parent->rank);
    struct ppi_boot_attach attach = {(uint32_t)tree->rank, tree->place};
    struct ppi_call call = {.who = text.who,
                            .hosts = text.hosts,
                            .config = {.credentials = &credentials,
                                       .request = {PPI_BOOT_ATTACH, &attach, sizeof attach},
                                       .answer.type = PPI_BOOT_ATTACHED},
                            .deadline = deadline,
                            .timeout = tree->settings->bootstrap_timeout};
    ppi_pprun_note_start(call.who);
    return ppi_call(&call, &tree->lifelines[PPI_TREE_PARENT].channel, ppi_thread_error());
}

static pp_status await_children(struct ppi_tree *tree, const struct ppi_boot_contact *listing,
                                uint64_t deadline)
{
    pp_status status = PP_OK;
    uint32_t child;
    ppi_pprun_note_start("ranks that have yet to join");
    for (size_t i = 1; i < PPI_TREE_LIFELINES && ppi_tree_neighbour(tree, tree->place, i, &child);
         i++) {
        while (status == PP_OK && tree->lifelines[i].channel.fd < 0) {
            if (ppi_time_until(deadline) == 0)
                return ppi_fail(PP_ERR_BOOTSTRAP,
                                "a rank did not reach %s at %s within %s; its own output should "
                                "say why. Behind a firewall, set PP_PORT_RANGE to ports that are "
                                "open",
                                ppi_boot_contact_text(listing).who,
                                ppi_boot_contact_text(listing).hosts,
                                ppi_time_text(tree->settings->bootstrap_timeout).text);
            status = ppi_tree_wait(tree, NULL, deadline);
            if (status == PP_OK)
                status = ppi_tree_check(tree);
        }
    }
    return status;
}

pp_status ppi_exchange_as_non_root(struct ppi_tree *tree, const struct ppi_root *meeting,
                                   struct ppi_boot_contact *listing)
{
    int listener = -1;
    struct ppi_boot_place place = {0};
    pp_status status = call_root(tree, meeting, &listener, listing, &place);
    if (status == PP_OK && (place.place == 0 || place.place >= (uint32_t)tree->size))
        status = ppi_fail(PP_ERR_BOOTSTRAP, "%s gave this rank place %u, in a job of %d",
                          meeting->who, place.place, tree->size);
    if (status != PP_OK) {
        if (listener >= 0)
            close(listener);
        return status;
    }
    tree->key = ppi_sign(&meeting->credentials.key, "job", &place.salt, sizeof place.salt);
    tree->place = listing->place = place.place;
    tree->lifelines[PPI_TREE_PARENT].rank = (int)place.parent.rank;
    ppi_tree_listen(tree, listener);
    if (place.place > PPI_TREE_FANOUT)
        status = call_parent(tree, &place.parent, meeting->deadline);
    return status == PP_OK ? await_children(tree, listing, meeting->deadline + PPI_TREE_GRACE)
                           : status;
}
