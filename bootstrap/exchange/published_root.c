/* Publishes rank 0's record, and starts the exchange of contacts from that record. */
#include "bootstrap/exchange/exchange.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bootstrap/tree/contact.h"
#include "system/deadline.h"
#include "system/descriptors.h"
#include "system/random.h"

/* The record's size and first word are the same in every release. */
struct root_record {
    uint32_t version;
    uint32_t rank, size; /* As the sender has them. The size is 0 if the sender is out of memory. */
    /* Only rank 0 fills in the rest. */
    struct ppi_key secret;
    struct ppi_boot_contact contact; /* The port is 0 if rank 0 could not listen. */
};
static_assert(sizeof(struct root_record) == 300, "wire format");
static_assert(sizeof(struct root_record) <= PPI_MAX_BROADCAST, "a launcher can carry the record");

enum { RECORDS_ON_STACK = 64 };

/* The record must be sent even if this function fails, because the other ranks wait for it. */
static pp_status write_record(const struct ppi_tree *tree, struct root_record *record,
                              int *listener)
{
    *record = (struct root_record){
        .version = PPI_WIRE_VERSION, .rank = (uint32_t)tree->rank, .size = (uint32_t)tree->size};
    *listener = -1;
    if (tree->rank != 0)
        return PP_OK;
    const pp_status status = ppi_random(&record->secret, sizeof record->secret);
    return status == PP_OK ? ppi_boot_contact_open(tree->settings, 0, ppi_ip_loopback(), false,
                                                   listener, &record->contact)
                           : status;
}

/* `status` is the outcome so far. Takes over `listener` and erases `record`, even after a failure.
 */
static pp_status exchange_from_record(struct ppi_tree *tree, pp_status status,
                                      struct root_record *record, int listener)
{
    const struct ppi_boot_contact *contact = &record->contact;
    struct ppi_boot_contact_text text = ppi_boot_contact_text(contact);
    /* The address that works may not have fitted into the record, so the host's name is tried too.
     */
    const size_t used = strlen(text.hosts);
    if (contact->address_count == PPI_CONTACT_ADDRESSES)
        snprintf(text.hosts + used, sizeof text.hosts - used, ",%.*s:%u", (int)sizeof contact->host,
                 contact->host, contact->port);
    struct ppi_root root = {.hosts = text.hosts,
                            .name = text.who,
                            .credentials = {PPI_WIRE_VERSION,
                                            ppi_sign_word(&record->secret, "label", "", 0),
                                            record->secret},
                            .deadline = ppi_deadline_in(tree->timeout)};
    if (status == PP_OK && record->contact.port == 0)
        status = ppi_fail(PP_ERR_BOOTSTRAP, "rank 0 could not listen; its own output says why");
    if (status == PP_OK)
        status = ppi_exchange_contacts(tree, &root, listener);
    else
        ppi_discard(listener);
    explicit_bzero(&root.credentials, sizeof root.credentials);
    explicit_bzero(record, sizeof *record);
    return status;
}

pp_status ppi_exchange_through_launcher(struct ppi_tree *tree,
                                        const struct ppi_process_manager *manager)
{
    struct root_record record;
    int listener;
    const pp_status status = write_record(tree, &record, &listener);
    const pp_status sent =
        manager->broadcast(tree->timeout, tree->rank, tree->size, &record, sizeof record);
    return exchange_from_record(tree, status == PP_OK ? sent : status, &record, listener);
}

/* Every rank checks the same records, so either all ranks fail here or none does. */
static pp_status check_records(const struct root_record *records, int size)
{
    for (int i = 0; i < size; i++) {
        if (records[i].version != records[0].version)
            return ppi_fail(PP_ERR_BOOTSTRAP,
                            "rank %d has wire version %u, but rank 0 has %u; run the same release "
                            "of parcelport on every host",
                            i, records[i].version, records[0].version);
        if (records[i].size == 0)
            return ppi_fail(PP_ERR_BOOTSTRAP, "rank %d could not start: it is out of memory", i);
        if (records[i].rank != (uint32_t)i || records[i].size != (uint32_t)size)
            return ppi_fail(PP_ERR_BOOTSTRAP,
                            "record %d of the program's exchange is from rank %d of %d; give "
                            "pp_start_with the ranks and the size that the exchange has",
                            i, (int)records[i].rank, (int)records[i].size);
    }
    return PP_OK;
}

pp_status ppi_decline_exchange(int rank, int size, pp_exchange exchange, void *user)
{
    const struct root_record mine = {.version = PPI_WIRE_VERSION, .rank = (uint32_t)rank};
    struct root_record on_stack[RECORDS_ON_STACK];
    struct root_record *records =
        size <= RECORDS_ON_STACK ? on_stack : calloc((size_t)size, sizeof mine);
    if (records && size > 1) {
        exchange(&mine, records, sizeof mine, user);
        explicit_bzero(records, sizeof mine);
    }
    if (records != on_stack)
        free(records);
    return ppi_out_of_memory("start-up");
}

/* `exchange` is collective, so a failure on this rank alone must not skip the call. */
pp_status ppi_exchange_through_program(struct ppi_tree *tree, pp_exchange exchange, void *user)
{
    struct root_record record;
    struct root_record *records = calloc((size_t)tree->size, sizeof record);
    if (!records)
        return ppi_decline_exchange(tree->rank, tree->size, exchange, user);
    int listener;
    pp_status status = write_record(tree, &record, &listener);
    const pp_status exchanged = exchange(&record, records, sizeof record, user);
    if (exchanged != PP_OK)
        status = ppi_fail(PP_ERR_BOOTSTRAP, "the program's exchange failed on rank %d: %s",
                          tree->rank, pp_strerror(exchanged));
    if (status == PP_OK)
        status = check_records(records, tree->size);
    record = records[0];
    explicit_bzero(records, sizeof record);
    free(records);
    return exchange_from_record(tree, status, &record, listener);
}
