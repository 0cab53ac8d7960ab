/* The root's side of the meeting. It keeps the connections of its own children, and no others. */
#include "bootstrap/exchange/exchange.h"

#include <inttypes.h>
#include <stdlib.h>

#include "bootstrap/membership/thread.h"
#include "bootstrap/tree/contact.h"
#include "system/deadline.h"
#include "system/net/socket.h"
#include "system/random.h"

struct host {
    struct ppi_tree *tree;
    struct ppi_listener listener;
    struct ppi_nonce salt;
    struct ppi_boot_contact *listings; /* By place. */
    bool *present;                     /* By rank. */
    uint32_t arrived;
    uint64_t deadline;
};

static void give_place(struct host *host, struct ppi_incoming *caller,
                       const struct ppi_boot_contact *listing)
{
    uint32_t place = host->arrived, parent;
    ppi_tree_neighbour(host->tree, place, PPI_TREE_PARENT, &parent);
    const struct ppi_boot_place answer = {place, host->salt, host->listings[parent]};
    if (!ppi_channel_say(&caller->channel, PPI_BOOT_PLACE, &answer, sizeof answer))
        return;
    host->arrived++;
    host->listings[place] = *listing;
    host->present[listing->rank] = true;
    if (parent == 0) {
        host->tree->lifelines[place].channel = ppi_channel_take(&caller->channel);
        host->tree->lifelines[place].rank = (int)listing->rank;
    }
}

static void take_arrival(void *user, struct ppi_incoming *caller, const struct ppi_message *request)
{
    struct host *host = user;
    struct ppi_boot_arrival arrival;
    if (!ppi_message_is(request, PPI_BOOT_ARRIVAL, &arrival, sizeof arrival))
        return;
    if (arrival.size != (uint64_t)host->tree->size || arrival.listing.rank >= arrival.size) {
        ppi_listener_refuse(&host->listener, caller,
                            "it is rank %u of a job of size %" PRIu64 ", but this job's size is %d",
                            arrival.listing.rank, arrival.size, host->tree->size);
    } else if (host->present[arrival.listing.rank]) {
        ppi_listener_refuse(&host->listener, caller,
                            "it is a duplicate: rank %u has joined already; give each process its "
                            "own rank",
                            arrival.listing.rank);
    } else {
        give_place(host, caller, &arrival.listing);
        /* Only the root knows who is missing, so it must give up no later than anyone else. */
        if (arrival.patience < ppi_time_until(host->deadline))
            host->deadline = ppi_deadline_in(arrival.patience);
    }
}

static pp_status await_everyone(struct host *host, const struct ppi_root *meeting)
{
    struct ppi_tree *tree = host->tree;
    pp_status status = PP_OK;
    for (uint32_t told = 0; status == PP_OK && host->arrived < (uint32_t)tree->size;) {
        if (told != host->arrived && ppi_pprun_deadline() != PPI_NEVER)
            ppi_pprun_note_start(ppi_missing_ranks_text(host->present, tree->size).text);
        told = host->arrived;
        if (ppi_time_until(host->deadline) == 0)
            return ppi_fail(PP_ERR_BOOTSTRAP,
                            "%s did not reach %.200s within %s; check that all started, or raise "
                            "PP_BOOTSTRAP_TIMEOUT. Behind a firewall, set PP_PORT_RANGE to ports "
                            "that are open%s",
                            ppi_missing_ranks_text(host->present, tree->size).text, meeting->hosts,
                            ppi_time_text(tree->settings->bootstrap_timeout).text,
                            host->listener.last_refusal);
        status = ppi_tree_wait(tree, &host->listener, host->deadline);
        if (status == PP_OK)
            status = ppi_tree_check(tree);
    }
    return status;
}

static pp_status open_own_listener(struct host *host, struct ppi_boot_contact *listing)
{
    struct ppi_tree *tree = host->tree;
    const union ppi_endpoint at = ppi_bound_to(host->listener.fd);
    bool loopback_only = ppi_ip_is_loopback(ppi_endpoint_ip(&at));
    int listener;
    pp_status status = ppi_random(&host->salt, sizeof host->salt);
    tree->key = ppi_sign(&host->listener.credentials.key, "job", &host->salt, sizeof host->salt);
    if (status == PP_OK)
        status = ppi_boot_contact_open(tree->settings, tree->rank,
                                       loopback_only ? ppi_endpoint_ip(&at) : ppi_ip_loopback(),
                                       loopback_only, &listener, listing);
    if (status == PP_OK)
        ppi_tree_listen(tree, listener);
    return status;
}

pp_status ppi_exchange_as_root(struct ppi_tree *tree, const struct ppi_root *meeting, int listener,
                               struct ppi_boot_contact *listing)
{
    struct host host = {.tree = tree,
                        .listings = calloc((size_t)tree->size, sizeof *host.listings),
                        .present = calloc((size_t)tree->size, sizeof *host.present),
                        .arrived = 1,
                        .deadline = meeting->deadline};
    const struct ppi_listener_config config = {&meeting->credentials, take_arrival, &host,
                                               .backlog = PPI_TREE_BACKLOG};
    ppi_listener_open(&host.listener, listener, &config);
    pp_status status = host.listings && host.present ? open_own_listener(&host, listing)
                                                     : ppi_out_of_memory("the job's addresses");
    if (status == PP_OK) {
        host.listings[0] = *listing;
        host.present[tree->rank] = true;
        status = await_everyone(&host, meeting);
    }
    ppi_listener_close(&host.listener);
    free(host.listings);
    free(host.present);
    return status;
}
