/* Tracks a lane's open buffers, and each buffer's registration on each rail. */
#include "core/state/buffer.h"

#include "core/state/job.h"
#include "core/state/lane.h"

/* What a rail answered. A refusal is kept too, so that the rail is asked only once. */
struct ppi_buffer_hold {
    struct ppi_buffer_hold *next;
    struct ppi_rail *rail;
    uint32_t revocations; /* The rail's count when it answered. */
    bool is_held;
    struct ppi_hold hold;
};

void ppi_buffer_open(pp_port *lane, struct ppi_buffer *buffer, pp_chunk memory,
                     enum ppi_buffer_origin origin)
{
    *buffer = ppi_buffer_of(memory.data, memory.size);
    buffer->origin = origin;
    if (memory.size > 0)
        ppi_list_append(&lane->buffers, &buffer->node);
}

void ppi_buffer_close(pp_port *lane, struct ppi_buffer *buffer)
{
    if (buffer->size == 0)
        return;
    for (struct ppi_buffer_hold *each; (each = buffer->holds);) {
        buffer->holds = each->next;
        if (each->is_held)
            each->rail->ops->drop_buffer(each->rail, &each->hold);
        ppi_pool_give(&lane->pool, each, sizeof *each);
    }
    ppi_list_remove(&buffer->node);
    buffer->size = 0;
}

const struct ppi_hold *ppi_buffer_hold(pp_port *lane, struct ppi_buffer *buffer,
                                       struct ppi_rail *rail, enum ppi_buffer_use use)
{
    if (!rail->caps.holds_buffers || buffer->size == 0)
        return NULL;
    for (const struct ppi_buffer_hold *each = buffer->holds; each; each = each->next)
        if (each->rail == rail && each->hold.use == use && each->revocations == rail->revocations)
            return each->is_held ? &each->hold : NULL;

    struct ppi_buffer_hold *added = ppi_pool_take(&lane->pool, sizeof *added);
    if (!added)
        return NULL;
    if (buffer->origin == PPI_OF_POOL)
        ppi_heap_adopt(&lane->job->heap, buffer->data, ppi_pool_rounded(buffer->size));
    *added = (struct ppi_buffer_hold){buffer->holds, rail, rail->revocations, .hold.use = use};
    added->is_held = rail->ops->hold_buffer(rail, buffer->data, buffer->size, &added->hold);
    buffer->holds = added;
    return added->is_held ? &added->hold : NULL;
}

void *ppi_buffer_descriptor(pp_port *lane, struct ppi_buffer *buffer, struct ppi_rail *rail,
                            enum ppi_buffer_use use)
{
    const struct ppi_hold *hold = ppi_buffer_hold(lane, buffer, rail, use);
    return hold ? hold->descriptor : NULL;
}

bool ppi_buffers_overlap(const pp_port *lane, pp_chunk memory)
{
    const struct ppi_span sought = {.data = (uint8_t *)memory.data, .size = memory.size};
    PPI_EACH_BY (struct ppi_buffer, buffer, &lane->buffers, node) {
        const struct ppi_span used = {.data = buffer->data, .size = buffer->size};
        if (ppi_compare_spans(&sought, &used) == 0)
            return true;
    }
    return false;
}
