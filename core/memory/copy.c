/* Accesses within a host: memcpy and processor atomics on a region that is mapped here, and
 * cross-memory attach for any other region. */
#include "core/memory/copy.h"

#include "base/long_copy.h"
#include "core/memory/attachment.h"
#include "core/memory/region.h"
#include "core/memory/request.h"
#include "core/memory/spans.h"

/* A copy is charged to the allowance in whole pages, because even a short copy may cause a page
 * fault. As a result, the rest of an allowance is never so small that it would split an atomic. */
enum { PAGE = 4 * PPI_KIB };

static void apply(struct ppi_peer *peer, const struct ppi_access_args *args, uint8_t *region,
                  struct ppi_range range)
{
    uint8_t *target = region + args->offset + range.start;
    if (ppi_is_atomic(args->opcode)) {
        uint64_t previous = ppi_apply_atomic(target, args->opcode, args->value, args->expected);
        if (args->local)
            memcpy(args->local, &previous, sizeof previous);
    } else if (args->opcode == PPI_GET) {
        ppi_buffer_move(ppi_buffer_of(args->local + range.start, range.size),
                        ppi_buffer_of(target, range.size));
    } else {
        ppi_buffer_move(ppi_buffer_of(target, range.size),
                        ppi_buffer_of(args->local + range.start, range.size));
    }
    ppi_count(peer->lane, PPI_COPIED_BYTES, range.size);
    ppi_count_accessed(peer, args, range.size);
}

/* Whether the access can use the mapping. The owner chose the mapping's bounds and alignment, so
 * both are checked again here: on some processors a misaligned atomic traps. */
static bool is_mapped(const struct ppi_attachment *attachment, const struct ppi_access_args *args)
{
    return attachment->mapping &&
           ppi_is_within(args->offset, args->size, attachment->mapping_size) &&
           (!ppi_is_atomic(args->opcode) ||
            ((uintptr_t)attachment->mapping + args->offset) % sizeof(uint64_t) == 0);
}

bool ppi_copy_try_whole(struct ppi_peer *peer, const struct ppi_access_args *args, pp_done done)
{
    const struct ppi_attachment *attachment =
        ppi_table_find(&peer->memory.attachments, args->region);
    struct ppi_link *link = ppi_frame_link(peer);
    if (!attachment || !is_mapped(attachment, args) || attachment->is_revoked || !link ||
        args->opcode == PPI_PUT_SIGNAL || args->size > PPI_COPY_SLICE)
        return false;
    struct ppi_completion *completion = done.call ? ppi_completion_new(peer, done) : NULL;
    const struct ppi_local_memory_ops *ops = link->rail->local_memory;
    if ((done.call && !completion) ||
        !ops->enter(link, peer->memory.revocations_received, attachment->address)) {
        ppi_completion_free(completion);
        return false;
    }
    apply(peer, args, attachment->mapping, (struct ppi_range){0, args->size});
    ops->leave(link);
    ppi_completion_queue(completion, PP_OK);
    return true;
}

static void perform(struct ppi_access *access, const struct ppi_access_args *args, uint8_t *region,
                    struct ppi_range range)
{
    apply(access->peer, args, region, range);
    ppi_access_consume(access, range.size, false);
}

static struct ppi_range take_slice(struct ppi_range range, size_t *allowance)
{
    range.size = ppi_min(range.size, *allowance);
    assert(*allowance % PAGE == 0);
    *allowance -= ppi_round_up(range.size, PAGE);
    return range;
}

/* Whether an earlier slice would overwrite bytes that a later slice has yet to read. */
static bool must_go_backwards(const struct ppi_access_args *args, const uint8_t *region)
{
    const uintptr_t target = (uintptr_t)region + args->offset, here = (uintptr_t)args->local;
    return (args->opcode == PPI_GET ? here - target : target - here) < args->size;
}

enum ppi_attempt ppi_copy_start_self(struct ppi_access *access, size_t *allowance)
{
    if (*allowance == 0)
        return PPI_PART_YIELD;
    struct ppi_view *view;
    access->status = ppi_view_get(access->peer->lane, access->args.region, &view);
    if (access->status != PP_OK)
        return PPI_PART_CONTINUE;
    struct ppi_range range = ppi_access_next(access);
    const struct ppi_access_args *args = ppi_access_resolve(access, &range);
    range = take_slice(range, allowance);
    if (must_go_backwards(args, view->data))
        range.start = args->size - range.start - range.size;
    perform(access, args, view->data, range);
    return PPI_PART_CONTINUE;
}

static void copy_cross_memory(struct ppi_access *access, const struct ppi_access_args *args,
                              struct ppi_link *link, const struct ppi_remote_key *key,
                              struct ppi_range range)
{
    const struct ppi_transfer transfer = {
        .local = args->local + range.start,
        .size = range.size,
        .address = key->address + args->offset + range.start,
    };
    if (!link->rail->local_memory->copy(link, &transfer, args->opcode != PPI_GET)) {
        access->attachment->needs_requests = true;
        return;
    }
    ppi_count(access->peer->lane, PPI_RMA_BYTES, range.size);
    ppi_count_accessed(access->peer, args, range.size);
    ppi_count_on_rail(link->rail, range.size);
    ppi_access_consume(access, range.size, false);
}

enum ppi_attempt ppi_copy_start(struct ppi_access *access, size_t *allowance)
{
    struct ppi_peer *peer = access->peer;
    struct ppi_attachment *attachment = access->attachment;
    struct ppi_range range = ppi_access_next(access);
    const struct ppi_access_args *args = ppi_access_resolve(access, &range);
    struct ppi_link *link = ppi_frame_link(peer);
    if (!link)
        return PPI_PART_BLOCKED;
    const struct ppi_remote_key *key = ppi_attachment_key(attachment, link->route);
    if (!key)
        return PPI_PART_ATTACHING;
    if (!is_mapped(attachment, args) && ppi_prefers_requests(access, args))
        return ppi_request_start(access);

    const struct ppi_local_memory_ops *ops = link->rail->local_memory;
    /* Enter even if there is no allowance, so that a fenced access waits for the owner's REVOKE
     * instead of yielding again and again. */
    if (!ops->enter(link, peer->memory.revocations_received, key->address))
        return PPI_PART_BLOCKED;
    range = take_slice(range, allowance);
    if (range.size > 0 && is_mapped(attachment, args))
        perform(access, args, attachment->mapping, range);
    else if (range.size > 0)
        copy_cross_memory(access, args, link, key, range);
    ops->leave(link);
    return range.size > 0 ? PPI_PART_CONTINUE : PPI_PART_YIELD;
}
