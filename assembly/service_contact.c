/* Writes and reads the contact that the two ends of a session exchange.
 *
 * A contact is a header, then a struct rails_header and an address table's entry for each provider,
 * and then a roster. The other end is not trusted, so every size in it is checked. */
#include <stdlib.h>
#include <string.h>

#include "assembly/rails.h"
#include "assembly/service.h"
#include "base/line.h"
#include "core/link/routes/address_table.h"
#include "providers/common/greeting.h"

struct header {
    uint64_t job;
    uint32_t rank;
    uint32_t number; /* The sender's number for the receiver. */
    uint32_t lane_count, rails_count;
    struct ppi_key masked_key;
};
static_assert(sizeof(struct header) == 56, "wire format");

struct rails_header {
    uint8_t provider, is_on_loopback;
    uint16_t rail_count;
    uint32_t address_size;
};
static_assert(sizeof(struct rails_header) == 8, "wire format");

/* An address says itself how much of it is used. Each is padded to at least this, which is more
 * than any provider reads. */
enum { LEAST_ADDRESS_SIZE = 384 };

static void apply_mask(void *key, const struct ppi_key *mask)
{
    for (size_t i = 0; i < sizeof mask->bytes; i++)
        ((uint8_t *)key)[i] ^= mask->bytes[i];
}

struct ppi_message_header *ppi_contact_write(const struct ppi_service *service,
                                             const struct ppi_connection *connection,
                                             const struct ppi_rail_choice *choice,
                                             const struct ppi_key *mask)
{
    const struct ppi_job *job = service->job;
    size_t size = sizeof(struct header) + service->roster.size;
    for (int i = 0; i < choice->count; i++)
        size += sizeof(struct rails_header) +
                ppi_address_table_entry_size(&choice->all[i]->table, job->lane_count);
    struct ppi_message_header *message = malloc(sizeof *message + size);
    if (!message)
        return NULL;
    message->size = (uint32_t)size;

    const uint32_t number = (uint32_t)connection->number;
    struct header header = {job->id,
                            (uint32_t)job->rank,
                            number,
                            (uint32_t)job->lane_count,
                            (uint32_t)choice->count,
                            ppi_greeting_key_for(&service->token, number)};
    apply_mask(&header.masked_key, mask);
    uint8_t *at = mempcpy(message + 1, &header, sizeof header);
    for (int i = 0; i < choice->count; i++) {
        const struct ppi_address_table *table = &choice->all[i]->table;
        const struct rails_header rails = {(uint8_t)table->provider, choice->all[i]->is_on_loopback,
                                           (uint16_t)table->rail_count,
                                           (uint32_t)table->address_size};
        at = mempcpy(at, &rails, sizeof rails);
        at = mempcpy(at, table->contact, ppi_address_table_entry_size(table, job->lane_count));
    }
    memcpy(at, service->roster.bytes, service->roster.size);
    return message;
}

/* ---- Reading ---- */

static pp_status fail_malformed(void)
{
    return ppi_fail(PP_ERR_REFUSED, "the other end sent a malformed contact");
}

/* Takes the next bytes of `left`. Returns NULL if there are too few. */
static const uint8_t *take(pp_chunk *left, size_t size)
{
    const uint8_t *bytes = left->data;
    if (size > left->size)
        return NULL;
    *left = (pp_chunk){bytes + size, left->size - size};
    return bytes;
}

static bool take_into(pp_chunk *left, void *to, size_t size)
{
    const uint8_t *bytes = take(left, size);
    return bytes && memcpy(to, bytes, size);
}

/* The other end's rails of one provider, as they came. */
struct their_rails {
    struct rails_header header;
    struct ppi_address_table layout; /* Only its dimensions are set. */
    const uint8_t *entry;
};

static bool take_rails(pp_chunk *left, int lane_count, struct their_rails *theirs)
{
    const struct rails_header *header = &theirs->header;
    if (!take_into(left, &theirs->header, sizeof *header) ||
        header->provider >= ppi_provider_count || header->rail_count == 0 ||
        header->rail_count > PPI_MAX_NICS || header->address_size > PPI_MAX_ADDRESS_SIZE ||
        header->address_size % PPI_ALIGNMENT != 0)
        return false;
    const struct ppi_provider *provider = ppi_provider_at(header->provider);
    theirs->layout =
        (struct ppi_address_table){.nic_room = provider->uses_devices ? header->rail_count : 0,
                                   .rail_room = header->rail_count,
                                   .address_size = header->address_size};
    theirs->entry = take(left, ppi_address_table_entry_size(&theirs->layout, lane_count));
    return theirs->entry && provider->reach != PPI_REACHES_SELF;
}

/* Makes a table of our rails, with their entry. */
static pp_status join_tables(const struct ppi_address_table *ours, const struct their_rails *theirs,
                             int lane_count, struct ppi_address_table *table)
{
    const struct ppi_address_table *layout = &theirs->layout;
    *table = *ours;
    table->nic_room = layout->nic_room;
    table->rail_room = layout->rail_room;
    table->address_size = ppi_max(layout->address_size, LEAST_ADDRESS_SIZE);
    const size_t size = ppi_address_table_entry_size(table, lane_count);
    uint8_t *entry = calloc(1, size);
    if (!entry)
        return ppi_out_of_memory("a peer's addresses");
    memcpy(entry, theirs->entry, ppi_address_table_address_offset(layout, 0, 0));
    for (int lane = 0; lane < lane_count; lane++)
        for (int rail = 0; rail < (int)layout->rail_room; rail++)
            memcpy(entry + ppi_address_table_address_offset(table, lane, rail),
                   theirs->entry + ppi_address_table_address_offset(layout, lane, rail),
                   layout->address_size);
    const pp_status status = !ppi_contact_is_valid((const void *)entry, table) ? fail_malformed()
                             : !ppi_pack(&table->entries, entry, 1, size)
                                 ? ppi_out_of_memory("a peer's addresses")
                                 : PP_OK;
    free(entry);
    return status;
}

/* Once one provider reaches the peer, another is of use only to stand in for RDMA. */
static bool is_wanted(const struct ppi_settings *settings, const struct ppi_rail_choice *choice,
                      int provider)
{
    return choice->count == 0 ||
           (choice->count == 1 && ppi_provider_at(provider)->is_fallback &&
            settings->tcp_fallback && ppi_rails_are_rdma(settings, choice->all[0]->table.provider));
}

static pp_status add_rails(struct ppi_service *service, struct ppi_connection *connection,
                           const struct their_rails *theirs, struct ppi_rail_choice *choice)
{
    const int provider = theirs->header.provider;
    const bool is_on_loopback = theirs->header.is_on_loopback;
    const struct ppi_service_rails *ours =
        ppi_service_rails_find(service, provider, is_on_loopback);
    /* The caller chooses for both ends. */
    if (connection->is_caller && !is_wanted(&service->job->settings, choice, provider))
        return PP_OK;
    pp_status status = connection->is_caller
                           ? ppi_service_rails_open(service, provider, is_on_loopback, &ours)
                           : PP_OK;
    if (status != PP_OK || !ours || ours->table.rail_count == 0)
        return choice->count > 0 ? PP_OK : status;

    struct ppi_remote_port *remote = &connection->remote;
    struct ppi_address_table *table = &remote->tables[remote->table_count];
    status = join_tables(&ours->table, theirs, remote->lane_count, table);
    if (status != PP_OK)
        return status;
    if (ppi_address_table_reaches_peer(connection, table)) {
        remote->table_count++;
        choice->all[choice->count++] = ours;
    } else {
        ppi_packed_free(&table->entries);
    }
    return PP_OK;
}

pp_status ppi_contact_read(struct ppi_service *service, struct ppi_connection *connection,
                           pp_chunk contact, const struct ppi_key *mask,
                           struct ppi_rail_choice *choice)
{
    struct header header;
    if (!take_into(&contact, &header, sizeof header) || header.lane_count == 0 ||
        header.lane_count > PPI_MAX_LANES || header.rails_count == 0 ||
        header.rails_count > PPI_MAX_PROVIDERS)
        return fail_malformed();
    struct ppi_remote_port *remote = &connection->remote;
    *remote =
        (struct ppi_remote_port){header.job, header.rank, header.number, (int)header.lane_count,
                                 .tables = calloc(header.rails_count, sizeof *remote->tables)};
    if (!remote->tables)
        return ppi_out_of_memory("a peer's addresses");
    memcpy(remote->key, &header.masked_key, sizeof remote->key);
    apply_mask(remote->key, mask);

    struct ppi_line names = {0};
    choice->count = 0;
    for (uint32_t i = 0; i < header.rails_count; i++) {
        struct their_rails theirs;
        const pp_status status = take_rails(&contact, remote->lane_count, &theirs)
                                     ? add_rails(service, connection, &theirs, choice)
                                     : fail_malformed();
        if (status != PP_OK)
            return status;
        ppi_line_add(&names, "%s%s", i > 0 ? "," : "", ppi_provider_names[theirs.header.provider]);
    }
    const struct ppi_job *job = service->job;
    if (choice->count == 0)
        return ppi_fail(PP_ERR_REFUSED,
                        "no provider joins the two ends: one has provider=%s, and the other offers "
                        "%s; shm works only within a host",
                        ppi_provider_list_text(&job->settings.providers).text, names.text);
    const pp_status status =
        ppi_roster_read(contact.data, contact.size, &job->actions, &remote->action_numbers);
    return status == PP_ERR_BOOTSTRAP ? fail_malformed() : status;
}
