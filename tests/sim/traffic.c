/* Packets on simulated network links. Memory is read as late as a provider may read it, so a buffer
 * that the core releases too early shows up as wrong bytes, or to AddressSanitizer. */
#include <stdlib.h>

#include "base/error.h"
#include "tests/sim/link.h"
#include "tests/sim/world.h"

/* A shorter frame may be copied. The copy then waits at the sender until the rail is next
 * polled. */
enum { MIN_POSTED = 5000 };

struct registration {
    struct ppi_list node;
    uint64_t key, size;
    unsigned rights;
    uint8_t *data;
};

pp_status sim_register(struct ppi_rail *base, void *data, size_t size, unsigned rights,
                       struct ppi_registration *made, struct ppi_error *error)
{
    struct sim_rail *rail = sim_rail_of(base);
    if (heap_refuses())
        return ppi_out_of_memory_with(error, "a key");
    struct registration *registration = sim_allocate(sizeof *registration);
    *registration = (struct registration){
        .key = ++rail->last_key, .size = size, .rights = rights, .data = data};
    ppi_list_append(&rail->registrations, &registration->node);
    *made = (struct ppi_registration){0, registration->key, registration};
    return PP_OK;
}

void sim_deregister(struct ppi_rail *rail, struct ppi_registration *made)
{
    (void)rail;
    ppi_list_remove(made->handle);
    free(made->handle);
}

void sim_take_copy(struct packet *packet)
{
    packet->copy = sim_allocate(packet->transfer.size + 1);
    const size_t front_size = packet->transfer.size - packet->back.size;
    ppi_copy(packet->copy, packet->transfer.local, front_size);
    ppi_copy(packet->copy + front_size, packet->back.data, packet->back.size);
}

/* Only the time of a queue's first packet counts, so a link keeps its packets in order. */
static enum ppi_outcome post(struct ppi_link *link, enum packet_kind kind,
                             const struct ppi_transfer *transfer, struct ppi_operation *operation)
{
    struct sim_rail *rail = sim_rail_of(link->rail);
    if (world_chance(rail->network->no_rooms)) {
        rail->had_no_room = true;
        return PPI_NO_ROOM;
    }
    struct packet *packet = sim_allocate(sizeof *packet);
    *packet = (struct packet){.kind = kind,
                              .time = sim_later(rail->network) - rail->network->latency,
                              .serial = ++rail->network->packets,
                              .transfer = *transfer,
                              .operation = operation};
    rail->packets_posted++;
    rail->bytes_posted += transfer->size;
    if (!operation)
        sim_take_copy(packet);
    ppi_list_append(&sim_link_of(link)->leaving, &packet->node);
    return operation ? PPI_POSTED : PPI_COPIED;
}

enum ppi_outcome sim_send(struct ppi_link *link, const void *frame, size_t size,
                          struct ppi_operation *operation)
{
    world_check(size <= PPI_FRAME_SIZE + link->rail->piece_size);
    return post(link, FRAME, &(struct ppi_transfer){.local = (void *)frame, .size = size},
                size >= MIN_POSTED || world_chance(500) ? operation : NULL);
}

enum ppi_outcome sim_post_parts(struct ppi_link *link, const void *front, size_t front_size,
                                const void *back, size_t back_size, struct ppi_operation *operation)
{
    const struct ppi_transfer whole = {.local = (void *)front, .size = front_size + back_size};
    world_check(whole.size <= PPI_FRAME_SIZE + link->rail->piece_size);
    if (post(link, FRAME, &whole, operation) == PPI_NO_ROOM)
        return PPI_NO_ROOM;
    struct packet *packet = ppi_list_last(&sim_link_of(link)->leaving);
    packet->back = (pp_chunk){back, back_size};
    return PPI_POSTED;
}

enum ppi_outcome sim_write(struct ppi_link *link, const struct ppi_transfer *transfer,
                           struct ppi_operation *operation)
{
    return post(link, WRITE, transfer, operation);
}

enum ppi_outcome sim_read(struct ppi_link *link, const struct ppi_transfer *transfer,
                          struct ppi_operation *operation)
{
    return post(link, READ, transfer, operation);
}

enum ppi_outcome sim_read_registered(struct ppi_link *link, const struct ppi_transfer *transfer,
                                     struct ppi_operation *operation)
{
    return post(link, READ_REGISTERED, transfer, operation);
}

static struct packet *take_due(struct ppi_list *packets)
{
    const struct packet *first = ppi_list_first(packets);
    return first && first->time <= world_now() ? ppi_list_pop(packets) : NULL;
}

/* Puts a packet on the wire, and returns the event for its operation. A send on a cut link may seem
 * to succeed. */
static enum ppi_event_kind leave(struct sim_link *link, struct packet *packet)
{
    struct sim_rail *rail = sim_rail_of(link->link.rail);
    if (world_chance(rail->network->cuts))
        sim_cut(link);
    link->packets_left++;
    bool is_read = packet->kind == READ;
    if (is_read && !link->is_cut)
        memcpy(packet->transfer.local, (void *)(uintptr_t)packet->transfer.address,
               packet->transfer.size);
    else if (packet->kind <= WRITE && !packet->copy)
        sim_take_copy(packet);

    packet->operation = NULL;
    packet->time = sim_later(rail->network) + link->lag;
    rail->network->frames_lost += link->is_cut && packet->kind == FRAME;
    ppi_list_append(link->is_cut || is_read ? &rail->failed : &link->other->arriving,
                    &packet->node);
    return link->is_cut && (is_read || world_chance(500)) ? PPI_EVENT_FAILED : PPI_EVENT_DONE;
}

uint8_t *sim_registered_memory(const struct sim_rail *rail, const struct ppi_transfer *transfer,
                               unsigned right)
{
    static uint8_t flush_target;
    if (transfer->key == SIM_FLUSH_KEY) {
        world_check(rail->rail.caps.acks_early && right == PP_READ && transfer->size == 1);
        return &flush_target;
    }
    PPI_EACH (struct registration, registration, &rail->registrations)
        if (registration->key == transfer->key) {
            world_check(registration->rights & right);
            world_check(transfer->address < registration->size);
            world_check(transfer->address + transfer->size <= registration->size);
            return registration->data + transfer->address;
        }
    world_fail("a transfer arrived for memory that is no longer registered");
}

static void count_retransmission(const struct sim_rail *rail, const struct ppi_header *header)
{
    uint32_t source = header->source_and_kind & ((1U << PPI_RANK_BITS) - 1);
    uint32_t *next = &rail->network->rails[rail->rank][rail->lane][0]->next_sequence[source];
    uint32_t kind = header->source_and_kind >> PPI_RANK_BITS;
    if (kind == PPI_FRAME_ACK || kind >= PPI_FRAME_PROBE)
        return;
    rail->network->frames_retransmitted += header->sequence < *next;
    *next = (uint32_t)ppi_max(*next, header->sequence + 1);
}

static void note_order(const struct sim_link *link, const struct packet *packet)
{
    const struct sim_rail *rail = sim_rail_of(link->link.rail);
    uint64_t *last = &rail->network->rails[rail->rank][rail->lane][0]->last_serial[link->far_rank];
    rail->network->frames_overtaken += packet->kind == FRAME && packet->serial < *last;
    if (packet->kind != REPLY)
        *last = ppi_max(*last, packet->serial);
}

static void reply(struct sim_link *link, struct packet *packet)
{
    struct sim_rail *rail = sim_rail_of(link->link.rail);
    packet->kind = REPLY;
    packet->time = sim_later(rail->network);
    ppi_list_append(link->is_cut ? &rail->failed : &link->other->arriving, &packet->node);
}

static struct ppi_event take_reply(struct sim_link *link, const struct packet *answer)
{
    struct packet *asked = ppi_list_pop(&link->unanswered);
    if (asked->kind == READ_REGISTERED)
        memcpy(asked->transfer.local, answer->copy, asked->transfer.size);
    const struct ppi_event event = {PPI_EVENT_DONE, .operation = asked->operation};
    free(asked);
    return event;
}

/* Returns how many events it stored. */
static int arrive(struct sim_link *link, struct packet *packet, struct ppi_event *event)
{
    struct sim_rail *rail = sim_rail_of(link->link.rail);
    const struct ppi_transfer *transfer = &packet->transfer;
    note_order(link, packet);
    if (packet->kind == READ_REGISTERED) {
        packet->copy = memcpy(sim_allocate(transfer->size),
                              sim_registered_memory(rail, transfer, PP_READ), transfer->size);
        reply(link, packet);
        return 0;
    }
    if (packet->kind == WRITE) {
        memcpy(sim_registered_memory(rail, transfer, PP_WRITE), packet->copy, transfer->size);
        rail->network->late_writes += link->is_cut;
        packet->source = link->link.source;
        if (transfer->tag)
            ppi_list_append(&rail->landed, &packet->node);
        else if (rail->rail.caps.acks_early)
            ppi_list_append(&rail->failed, &packet->node); /* That list frees the packet. */
        else
            reply(link, packet);
        return 0;
    }
    ppi_list_append(&rail->delivered, &packet->node);
    if (packet->kind == REPLY) {
        *event = take_reply(link, packet);
    } else {
        count_retransmission(rail, (const void *)packet->copy);
        *event = (struct ppi_event){PPI_EVENT_FRAME, (uint32_t)transfer->size,
                                    .frame = packet->copy, .source = link->link.source};
    }
    return 1;
}

/* If only a REPLY can complete the operation, moves the operation to a packet that stays at the
 * sender. */
static void await_reply_if_due(struct sim_link *link, struct packet *packet)
{
    const bool awaits_delivery =
        packet->kind == WRITE && !packet->transfer.tag && !link->link.rail->caps.acks_early;
    if (packet->kind != READ_REGISTERED && !awaits_delivery)
        return;
    struct packet *asked = sim_allocate(sizeof *asked);
    *asked = *packet;
    packet->operation = NULL;
    ppi_list_append(&link->unanswered, &asked->node);
}

int sim_poll(struct ppi_rail *base, struct ppi_event *events, int most)
{
    struct sim_rail *rail = sim_rail_of(base);
    int count = 0;
    struct packet *packet;
    while (count < most && (packet = ppi_list_pop(&rail->landed))) {
        events[count++] = (struct ppi_event){PPI_EVENT_LANDED, .tag = packet->transfer.tag,
                                             .source = packet->source};
        ppi_list_append(&rail->delivered, &packet->node);
    }
    PPI_EACH (struct sim_link, link, &rail->links) {
        while (link->is_known && count < most && (packet = take_due(&link->leaving))) {
            await_reply_if_due(link, packet);
            struct ppi_operation *operation = packet->operation;
            enum ppi_event_kind kind = leave(link, packet);
            if (operation)
                events[count++] = (struct ppi_event){kind, .operation = operation};
        }
        while (link->is_known && count < most && sim_can_receive(link) &&
               (packet = take_due(&link->arriving)))
            count += arrive(link, packet, &events[count]);
    }
    return count + sim_report_failures(rail, events + count, most - count);
}

int sim_report_failures(struct sim_rail *rail, struct ppi_event *events, int most)
{
    int count = 0;
    for (struct packet *packet; count < most && (packet = ppi_list_pop(&rail->failed));) {
        if (packet->operation)
            events[count++] = (struct ppi_event){PPI_EVENT_FAILED, .operation = packet->operation};
        free(packet->copy);
        free(packet);
    }
    return count;
}

void sim_release(struct ppi_rail *rail)
{
    sim_free_packets(&sim_rail_of(rail)->delivered);
}
