/* Sends rank 0's invitation by a launcher's courier or the program's exchange, and follows it. */
#include "bootstrap/exchange/published_root.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bootstrap/exchange/exchange.h"
#include "bootstrap/tree/contact.h"
#include "system/deadline.h"
#include "system/random.h"

enum { FEW_RANKS = 64 }; /* Whose invitations fit on any stack. */

/* Whatever it returns, there is an invitation to deliver, for the others wait for one. */
static pp_status write_invitation(const struct ppi_settings *settings, int rank, int size,
                                  struct ppi_root_record *invitation, int *listener)
{
    *invitation = (struct ppi_root_record){
        .version = PPI_WIRE_VERSION, .rank = (uint32_t)rank, .size = (uint32_t)size};
    *listener = -1;
    pp_status status =
        rank == 0 ? ppi_random(&invitation->secret, sizeof invitation->secret) : PP_OK;
    if (status == PP_OK && rank == 0)
        status = ppi_boot_contact_open(settings, 0, ppi_ip_loopback(), false, listener,
                                       &invitation->listing);
    return status;
}

/* Takes over `listener`, even when `status` is already a failure. */
static pp_status meet_by_invitation(struct ppi_tree *tree, pp_status status,
                                    struct ppi_root_record *invitation, int listener)
{
    const struct ppi_boot_contact_text root = ppi_boot_contact_text(&invitation->listing);
    struct ppi_root meeting = {.hosts = root.hosts,
                               .who = root.who,
                               .credentials = {PPI_WIRE_VERSION,
                                               ppi_sign_word(&invitation->secret, "label", "", 0),
                                               invitation->secret},
                               .deadline = ppi_deadline_in(tree->settings->bootstrap_timeout)};
    if (status == PP_OK && invitation->listing.port == 0)
        status = ppi_fail(PP_ERR_BOOTSTRAP, "rank 0 could not listen; its own output says why");
    if (status == PP_OK)
        status = ppi_exchange_contacts(tree, &meeting, listener);
    else if (listener >= 0)
        close(listener);
    explicit_bzero(&meeting.credentials, sizeof meeting.credentials);
    explicit_bzero(invitation, sizeof *invitation);
    return status;
}

pp_status ppi_exchange_through_launcher(struct ppi_tree *tree,
                                        const struct ppi_process_manager *courier)
{
    void *session;
    pp_status status = courier->open(tree->settings, &session, &tree->rank, &tree->size);
    if (status != PP_OK)
        return status;
    tree->goodbye = courier->goodbye;
    if (tree->size == 1) {
        courier->close(session);
        return PP_OK;
    }
    struct ppi_root_record invitation;
    int listener;
    status = write_invitation(tree->settings, tree->rank, tree->size, &invitation, &listener);
    pp_status delivered = courier->deliver(session, &invitation);
    courier->close(session);
    return meet_by_invitation(tree, status == PP_OK ? delivered : status, &invitation, listener);
}

/* Every rank sees the same records, and so comes to the same verdict. */
static pp_status check_claims(const struct ppi_root_record *everyones, int size)
{
    for (int i = 0; i < size; i++) {
        if (everyones[i].version != everyones[0].version)
            return ppi_fail(PP_ERR_BOOTSTRAP,
                            "rank %d has wire version %u, but rank 0 has %u; run the same release "
                            "of parcelport on every host",
                            i, everyones[i].version, everyones[0].version);
        if (everyones[i].size == 0)
            return ppi_fail(PP_ERR_BOOTSTRAP, "rank %d could not start: it is out of memory", i);
        if (everyones[i].rank != (uint32_t)i || everyones[i].size != (uint32_t)size)
            return ppi_fail(PP_ERR_BOOTSTRAP,
                            "record %d of the program's exchange is from rank %d of %d; give "
                            "pp_start_with the ranks and the size that the exchange has",
                            i, (int)everyones[i].rank, (int)everyones[i].size);
    }
    return PP_OK;
}

pp_status ppi_decline_exchange(int rank, int size, pp_exchange exchange, void *user)
{
    const struct ppi_root_record regrets = {.version = PPI_WIRE_VERSION, .rank = (uint32_t)rank};
    struct ppi_root_record few[FEW_RANKS];
    struct ppi_root_record *everyones = size <= FEW_RANKS ? few : calloc((size_t)size, sizeof *few);
    if (everyones && size > 1) {
        exchange(&regrets, everyones, sizeof regrets, user);
        explicit_bzero(everyones, sizeof *everyones);
    }
    if (everyones != few)
        free(everyones);
    return ppi_out_of_memory("start-up");
}

/* The one call of `exchange`. Nothing that fails on one rank alone may skip it. */
pp_status ppi_exchange_through_program(struct ppi_tree *tree, pp_exchange exchange, void *user)
{
    struct ppi_root_record invitation;
    struct ppi_root_record *everyones = calloc((size_t)tree->size, sizeof invitation);
    if (!everyones)
        return ppi_decline_exchange(tree->rank, tree->size, exchange, user);
    int listener;
    pp_status status =
        write_invitation(tree->settings, tree->rank, tree->size, &invitation, &listener);
    pp_status exchanged = exchange(&invitation, everyones, sizeof invitation, user);
    if (exchanged != PP_OK)
        status = ppi_fail(PP_ERR_BOOTSTRAP, "the program's exchange failed on rank %d: %s",
                          tree->rank, pp_strerror(exchanged));
    if (status == PP_OK)
        status = check_claims(everyones, tree->size);
    invitation = everyones[0];
    explicit_bzero(everyones, sizeof invitation);
    free(everyones);
    return meet_by_invitation(tree, status, &invitation, listener);
}
