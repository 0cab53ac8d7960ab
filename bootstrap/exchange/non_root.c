/* Every other rank's side of the meeting: call the root, then the parent, then await children. */
#include "bootstrap/exchange/exchange.h"

#include <unistd.h>

#include "bootstrap/deadline.h"
#include "bootstrap/dial.h"
#include "bootstrap/exchange/allgather.h"
#include "bootstrap/membership/thread.h"
#include "bootstrap/tree/contact.h"

/* This rank listens only once the root does, and so cannot take the root's port. */
static pp_status call_root(struct ppi_tree *tree, const struct ppi_root *meeting, int *listener,
                           struct ppi_boot_contact *listing, struct ppi_boot_place *place)
{
    struct ppi_dial dial = {.who = meeting->who,
                            .whereabouts = meeting->whereabouts,
                            .pass = meeting->pass,
                            .may_be_late = meeting->root_may_be_late,
                            .inquiry = &tree->inquiry,
                            .timeout = tree->settings->bootstrap_timeout};
    ppi_pprun_note_start(dial.who);
    struct ppi_connection root;
    pp_status status;
    do {
        dial.deadline = meeting->deadline;
        status = ppi_dial(&dial, &root);
        if (status == PP_OK && *listener < 0)
            status = ppi_boot_contact_open(tree->settings, tree->rank, root.near,
                                           root.loopback_only, listener, listing);
        if (status != PP_OK)
            break;
        const struct ppi_boot_arrival arrival = {(uint64_t)tree->size,
                                                 ppi_time_until(dial.deadline), *listing};
        dial.deadline += PPI_TREE_GRACE;
        status = ppi_dial_ask(&dial, &root.channel, PPI_BOOT_ARRIVAL, &arrival, sizeof arrival,
                              PPI_BOOT_PLACE, place, sizeof *place);
    } while (status == PP_AGAIN);

    if (status == PP_OK && place->place <= PPI_TREE_FANOUT)
        tree->lifelines[PPI_TREE_PARENT].channel = ppi_channel_take(&root.channel);
    ppi_channel_close(&root.channel);
    return status;
}

static pp_status call_parent(struct ppi_tree *tree, const struct ppi_boot_contact *parent,
                             uint64_t deadline)
{
    const struct ppi_boot_contact_text text = ppi_boot_contact_text(parent);
    const struct ppi_boot_attach attach = {(uint32_t)tree->rank, tree->place};
    struct ppi_dial dial = {.who = text.who,
                            .whereabouts = text.whereabouts,
                            .timeout = tree->settings->bootstrap_timeout,
                            .deadline = deadline};
    ppi_pprun_note_start(dial.who);
    struct ppi_connection connection = {.channel = PPI_NO_CHANNEL};
    pp_status status = ppi_tree_pass(tree, parent->rank, &dial.pass);
    if (status != PP_OK)
        return status;
    do {
        status = ppi_dial(&dial, &connection);
        if (status == PP_OK)
            status = ppi_dial_ask(&dial, &connection.channel, PPI_BOOT_ATTACH, &attach,
                                  sizeof attach, PPI_BOOT_ATTACHED, NULL, 0);
    } while (status == PP_AGAIN);
    tree->lifelines[PPI_TREE_PARENT].channel = connection.channel;
    return status;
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
                                ppi_boot_contact_text(listing).whereabouts,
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
    if (status == PP_OK)
        status = ppi_sign(&meeting->pass.key, "job", &place.salt, sizeof place.salt, &tree->key);
    if (status != PP_OK) {
        if (listener >= 0)
            close(listener);
        return status;
    }
    tree->place = listing->place = place.place;
    tree->lifelines[PPI_TREE_PARENT].rank = (int)place.parent.rank;
    status = ppi_tree_open_door(tree, listener);
    if (status == PP_OK && place.place > PPI_TREE_FANOUT)
        status = call_parent(tree, &place.parent, meeting->deadline);
    return status == PP_OK ? await_children(tree, listing, meeting->deadline + PPI_TREE_GRACE)
                           : status;
}
