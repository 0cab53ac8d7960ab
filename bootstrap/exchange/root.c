/* The root's side of the address exchange. The root keeps only the connections of its own children,
 * and closes every other connection once it has answered. */
#include "bootstrap/exchange/exchange.h"

#include <inttypes.h>
#include <stdlib.h>

#include "bootstrap/exchange/allgather.h"
#include "bootstrap/exchange/locations.h"
#include "bootstrap/launchers/rank_list.h"
#include "bootstrap/tree/contact.h"
#include "system/deadline.h"
#include "system/net/socket.h"
#include "system/random.h"

struct arrivals {
    struct ppi_tree *tree;
    struct ppi_listener listener;
    struct ppi_nonce salt;
    struct ppi_boot_contact *contacts; /* Indexed by position. */
    bool *is_present;                  /* Indexed by rank. */
    bool *has_position;                /* Indexed by rank. */
    uint32_t present_count, count;     /* The second counts the ranks that have a position. */
    struct ppi_locations locations;
    pp_status status; /* Why the job cannot work, with the text in the thread's last error. */
    uint64_t deadline;
};

static void assign_position(struct arrivals *arrivals, struct ppi_channel *channel,
                            const struct ppi_boot_contact *contact)
{
    struct ppi_tree *tree = arrivals->tree;
    const uint32_t position = arrivals->count;
    const uint32_t parent = ppi_tree_neighbour(tree->size, position, PPI_TREE_PARENT);
    arrivals->present_count += !arrivals->is_present[contact->rank];
    arrivals->is_present[contact->rank] = true;
    /* Children connect to their parent, so a rank behind NAT becomes a parent only if no other rank
     * is left to come. Until then its connection is closed, and it connects again. */
    if (contact->location == PPI_BEHIND_NAT && ppi_tree_child_count(tree->size, position) > 0 &&
        arrivals->present_count < (uint32_t)tree->size)
        return;
    const struct ppi_boot_position answer = {position, contact->location, arrivals->salt,
                                             arrivals->contacts[parent]};
    if (!ppi_channel_send_now(channel, PPI_BOOT_POSITION, &answer, sizeof answer))
        return;
    arrivals->count++;
    arrivals->contacts[position] = *contact;
    arrivals->has_position[contact->rank] = true;
    if (parent == 0)
        ppi_lifeline_attach(&tree->lifelines[position], (int)contact->rank, channel);
}

static void handle_arrival(void *user, struct ppi_incoming *incoming,
                           const struct ppi_message *request)
{
    struct arrivals *arrivals = user;
    const int size = arrivals->tree->size;
    struct ppi_boot_arrival arrival;
    if (!ppi_message_is(request, PPI_BOOT_ARRIVAL, &arrival, sizeof arrival) ||
        arrival.contact.address_count > PPI_CONTACT_ADDRESSES || arrivals->status != PP_OK)
        return;
    if (arrival.size != (uint64_t)size || arrival.contact.rank >= arrival.size) {
        ppi_listener_refuse(&arrivals->listener, incoming,
                            "it is rank %u of a job of size %" PRIu64 ", but this job's size is %d",
                            arrival.contact.rank, arrival.size, size);
    } else if (arrivals->has_position[arrival.contact.rank]) {
        ppi_listener_refuse(&arrivals->listener, incoming,
                            "it is a duplicate: rank %u has joined already; give each process its "
                            "own rank",
                            arrival.contact.rank);
    } else if ((arrivals->status =
                    ppi_locate(&arrivals->locations, &arrival.contact,
                               ppi_endpoint_ip(&incoming->from), ppi_thread_error())) != PP_OK) {
        ppi_listener_refuse(&arrivals->listener, incoming, "%s", pp_last_error());
    } else {
        assign_position(arrivals, &incoming->channel, &arrival.contact);
        /* Only the root knows who is missing, so the root must time out before any other rank. */
        if (arrival.time_left < ppi_time_until(arrivals->deadline))
            arrivals->deadline = ppi_deadline_in(arrival.time_left);
    }
}

static pp_status await_all_ranks(struct arrivals *arrivals, const struct ppi_root *root)
{
    struct ppi_tree *tree = arrivals->tree;
    pp_status status = PP_OK;
    for (uint32_t reported = 0; status == PP_OK && arrivals->count < (uint32_t)tree->size;) {
        if (reported != arrivals->present_count && ppi_pprun_deadline() != PPI_NEVER)
            ppi_pprun_note_start(ppi_missing_ranks_text(arrivals->is_present, tree->size).text);
        reported = arrivals->present_count;
        if (ppi_time_until(arrivals->deadline) == 0)
            return ppi_fail(PP_ERR_BOOTSTRAP,
                            "%s did not reach %.200s within %s; check that all started, or raise "
                            "PP_BOOTSTRAP_TIMEOUT. Behind a firewall, set PP_PORT_RANGE to ports "
                            "that are open%s",
                            ppi_missing_ranks_text(arrivals->is_present, tree->size).text,
                            root->hosts, ppi_time_text(tree->timeout).text,
                            arrivals->listener.last_refusal);
        status = ppi_exchange_wait(tree, &arrivals->listener, arrivals->deadline);
        if (status == PP_OK)
            status = arrivals->status != PP_OK ? arrivals->status : ppi_tree_check(tree);
    }
    return status;
}

/* Like every rank, the root also has a listener that lasts as long as the job. */
static pp_status open_tree_listener(struct arrivals *arrivals, struct ppi_boot_contact *contact)
{
    struct ppi_tree *tree = arrivals->tree;
    const union ppi_endpoint bound = ppi_bound_to(arrivals->listener.fd);
    const bool loopback_only = ppi_ip_is_loopback(ppi_endpoint_ip(&bound));
    int listener;
    pp_status status = ppi_random(&arrivals->salt, sizeof arrivals->salt);
    if (status == PP_OK)
        status = ppi_boot_contact_open(tree->settings, tree->rank,
                                       loopback_only ? ppi_endpoint_ip(&bound) : ppi_ip_loopback(),
                                       loopback_only, &listener, contact);
    if (status == PP_OK)
        ppi_tree_listen(tree, listener, &arrivals->listener.credentials.key, arrivals->salt);
    return status;
}

pp_status ppi_exchange_as_root(struct ppi_tree *tree, const struct ppi_root *root, int listener,
                               struct ppi_boot_contact *contact)
{
    struct arrivals arrivals = {.tree = tree,
                                .contacts = calloc((size_t)tree->size, sizeof *contact),
                                .is_present = calloc((size_t)tree->size, sizeof(bool)),
                                .has_position = calloc((size_t)tree->size, sizeof(bool)),
                                .present_count = 1,
                                .count = 1,
                                .deadline = root->deadline};
    const struct ppi_listener_config config = {&root->credentials, handle_arrival, &arrivals,
                                               .backlog = PPI_TREE_BACKLOG};
    ppi_listener_open(&arrivals.listener, listener, &config);
    pp_status status = arrivals.contacts && arrivals.is_present && arrivals.has_position
                           ? open_tree_listener(&arrivals, contact)
                           : ppi_out_of_memory("the job's addresses");
    if (status == PP_OK)
        status = ppi_locate(&arrivals.locations, contact, ppi_ip_loopback(), ppi_thread_error());
    if (status == PP_OK) {
        arrivals.contacts[0] = *contact;
        arrivals.is_present[tree->rank] = arrivals.has_position[tree->rank] = true;
        status = await_all_ranks(&arrivals, root);
    }
    ppi_listener_close(&arrivals.listener);
    free(arrivals.contacts);
    free(arrivals.is_present);
    free(arrivals.has_position);
    ppi_locations_free(&arrivals.locations);
    return status;
}
