/* Packets on simulated links. Memory is read as late as a provider may read it, so that a buffer
 * which the core gave back too early shows up as wrong bytes, or to the sanitizer. */
#include <stdlib.h>

#include "tests/sim/link.h"
#include "tests/sim/world.h"

struct exposure {
    struct ppi_list node;
    uint64_t key, size;
    unsigned rights;
    uint8_t *data;
};

pp_status sim_expose(struct ppi_rail *base, void *data, size_t size, unsigned rights,
                     struct ppi_exposure *made)
{
    struct sim_rail *rail = sim_rail_of(base);
    struct exposure *exposure = sim_allocate(sizeof *exposure);
    *exposure =
        (struct exposure){.key = ++rail->last_key, .size = size, .rights = rights, .data = data};
    ppi_list_append(&rail->exposures, &exposure->node);
    *made = (struct ppi_exposure){0, exposure->key, exposure};
    return PP_OK;
}

void sim_conceal(struct ppi_rail *rail, struct ppi_exposure *made)
{
    (void)rail;
    ppi_list_remove(made->handle);
    free(made->handle);
}

static void take_copy(struct packet *packet)
{
    packet->copy = sim_allocate(packet->transfer.size);
    memcpy(packet->copy, packet->transfer.local, packet->transfer.size);
}

/* Only the first packet's time is looked at, so a link keeps its order. */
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
                              .time = sim_later(rail->network),
                              .transfer = *transfer,
                              .operation = operation};
    if (!operation)
        take_copy(packet);
    ppi_list_append(&sim_link_of(link)->leaving, &packet->node);
    return operation ? PPI_POSTED : PPI_COPIED;
}

enum ppi_outcome sim_send(struct ppi_link *link, const void *frame, size_t size,
                          struct ppi_operation *operation)
{
    world_check(size <= PPI_FRAME_SIZE + link->rail->piece_size);
    return post(link, FRAME, &(struct ppi_transfer){.local = (void *)frame, .size = size},
                size >= link->rail->never_held || world_chance(500) ? operation : NULL);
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

static struct packet *take_due(struct ppi_list *packets)
{
    const struct packet *first = ppi_list_first(packets);
    return first && first->time <= world_now() ? ppi_list_pop(packets) : NULL;
}

/* Returns how the operation is reported. A send into a cut link may seem to succeed. */
static enum ppi_event_kind leave(struct sim_link *link, struct packet *packet)
{
    struct sim_rail *rail = sim_rail_of(link->link.rail);
    if (world_chance(rail->network->cuts))
        sim_cut(link);
    bool is_read = packet->kind == READ;
    if (is_read && !link->is_cut)
        memcpy(packet->transfer.local, (void *)(uintptr_t)packet->transfer.address,
               packet->transfer.size);
    else if (!is_read && !packet->copy)
        take_copy(packet);

    packet->operation = NULL;
    packet->time = sim_later(rail->network);
    rail->network->frames_lost += link->is_cut && packet->kind == FRAME;
    ppi_list_append(link->is_cut || is_read ? &rail->failed : &link->other->arriving,
                    &packet->node);
    return link->is_cut && (is_read || world_chance(500)) ? PPI_EVENT_FAILED : PPI_EVENT_DONE;
}

static void land(const struct sim_rail *rail, const struct packet *packet)
{
    const struct ppi_transfer *transfer = &packet->transfer;
    PPI_EACH (struct exposure, exposure, &rail->exposures)
        if (exposure->key == transfer->key) {
            world_check(exposure->rights & PP_WRITE);
            world_check(transfer->address + transfer->size <= exposure->size);
            memcpy(exposure->data + transfer->address, packet->copy, transfer->size);
            return;
        }
    world_fail("a write arrived for memory that is no longer exposed");
}

static void note_repeat(const struct sim_rail *rail, const struct ppi_header *header)
{
    uint32_t source = header->source_and_kind & ((1U << PPI_RANK_BITS) - 1);
    uint32_t *next = &rail->network->rails[rail->rank][rail->lane][0]->next_sequence[source];
    uint32_t kind = header->source_and_kind >> PPI_RANK_BITS;
    if (kind == PPI_FRAME_ACK || kind == PPI_FRAME_PADDING)
        return;
    rail->network->frames_repeated += header->sequence < *next;
    *next = (uint32_t)ppi_max(*next, header->sequence + 1);
}

static struct ppi_event arrive(struct sim_link *link, struct packet *packet)
{
    struct sim_rail *rail = sim_rail_of(link->link.rail);
    ppi_list_append(&rail->delivered, &packet->node);
    if (packet->kind == FRAME) {
        note_repeat(rail, (const void *)packet->copy);
        return (struct ppi_event){PPI_EVENT_FRAME, (uint32_t)packet->transfer.size,
                                  .frame = packet->copy};
    }
    land(rail, packet);
    rail->network->late_writes += link->is_cut;
    return (struct ppi_event){.kind = PPI_EVENT_LANDED, .tag = packet->transfer.tag};
}

int sim_poll(struct ppi_rail *base, struct ppi_event *events, int most)
{
    struct sim_rail *rail = sim_rail_of(base);
    int count = 0;
    struct packet *packet;
    PPI_EACH (struct sim_link, link, &rail->links) {
        while (link->is_known && count < most && (packet = take_due(&link->leaving))) {
            struct ppi_operation *operation = packet->operation;
            enum ppi_event_kind kind = leave(link, packet);
            if (operation)
                events[count++] = (struct ppi_event){kind, .operation = operation};
        }
        while (link->is_known && count < most && (packet = take_due(&link->arriving)))
            events[count++] = arrive(link, packet);
    }
    while (count < most && (packet = ppi_list_pop(&rail->failed))) {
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
