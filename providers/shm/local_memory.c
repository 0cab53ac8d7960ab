/* Accesses a peer's memory directly, and keeps the peer out of ours.
 *
 * To fence a peer off is to raise the counter `fences`, which keeps the peer out of our memory
 * until it has learnt the new count. The two ends synchronise as in Dekker's algorithm. A rank that
 * enters its peer's memory makes its `access_sequence` odd, and then checks for a fence or a close.
 * A rank that fences or closes stores that fact, and then reads the peer's `access_sequence`. So at
 * least one of the two sees the other. */
#include <errno.h>
#include <sys/uio.h>

#include "base/log.h"
#include "base/long_copy.h"
#include "base/units.h"
#include "providers/shm/shm.h"
#include "system/clock.h"
#include "system/descriptors.h"

/* This is below the size for which malloc maps fresh pages. */
enum { BOUNCE_SIZE = 96 * PPI_KIB };

static uint32_t next_sequence(const struct ppi_shm_link *link)
{
    return atomic_load_explicit(&link->ours->access_sequence, memory_order_relaxed) + 1;
}

static void leave(struct ppi_link *base)
{
    const struct ppi_shm_link *link = ppi_shm_link_of(base);
    /* Release: a peer that sees that we have left also sees all that we wrote. */
    atomic_store_explicit(&link->ours->access_sequence, next_sequence(link), memory_order_release);
}

/* Returns false if the peer has closed the link. The caller calls leave() in either case. */
static bool try_to_enter(const struct ppi_shm_link *link, uint64_t target)
{
    /* Release: a peer that sees this target also sees all that we wrote to the previous target. */
    atomic_store_explicit(&link->ours->target, target, memory_order_release);
    atomic_store(&link->ours->access_sequence, next_sequence(link));
    return !atomic_load(&link->theirs->is_closed);
}

static bool enter(struct ppi_link *base, uint32_t fences, uint64_t target)
{
    const struct ppi_shm_link *link = ppi_shm_link_of(base);
    if (try_to_enter(link, target) && atomic_load(&link->theirs->fences) == fences)
        return true;
    leave(base);
    return false;
}

static uint32_t fence(struct ppi_link *base)
{
    const struct ppi_shm_link *link = ppi_shm_link_of(base);
    atomic_fetch_add(&link->ours->fences, 1);
    return atomic_load(&link->theirs->access_sequence);
}

/* `mark` is the peer's `access_sequence` at a fence or a close. Returns whether the access that was
 * under way then has ended, or is outside the buffer. The target is read after the mark, so if it
 * belongs to a later access, the marked access has ended. */
static bool has_left_within(const struct ppi_shm_link *link, uint32_t mark, const void *data,
                            size_t size, int timeout_ms)
{
    const uint64_t target = atomic_load(&link->theirs->target);
    return mark % 2 == 0 || target == 0 || target - (uintptr_t)data >= size ||
           atomic_load(&link->theirs->access_sequence) != mark ||
           ppi_shm_has_hung_up(link->socket, timeout_ms);
}

static bool has_left(struct ppi_link *link, uint32_t mark, const void *data, size_t size)
{
    return has_left_within(ppi_shm_link_of(link), mark, data, size, 0);
}

void ppi_shm_revoke_access(struct ppi_shm_link *link)
{
    atomic_store(&link->ours->is_closed, 1);
    link->closing_mark = atomic_load(&link->theirs->access_sequence);
}

bool ppi_shm_peer_has_left(const struct ppi_shm_link *link, int timeout_ms)
{
    return has_left_within(link, link->closing_mark, NULL, SIZE_MAX, timeout_ms);
}

static bool is_copying(struct ppi_rail *rail, const void *data, size_t size)
{
    PPI_EACH_BY (struct ppi_shm_link, link, &ppi_shm_rail_of(rail)->lingering, node)
        if (!has_left_within(link, link->closing_mark, data, size, 0))
            return true;
    return false;
}

/* Copies by cross-memory attach, and advances `remaining` past what was copied. */
static bool copy_by_cma(pid_t pid, struct ppi_transfer *remaining, bool is_write)
{
    while (remaining->size > 0) {
        const struct iovec local = {remaining->local, remaining->size};
        const struct iovec remote = {(void *)(uintptr_t)remaining->address, remaining->size};
        ssize_t copied = is_write ? process_vm_writev(pid, &local, 1, &remote, 1, 0)
                                  : process_vm_readv(pid, &local, 1, &remote, 1, 0);
        if (copied <= 0)
            return false;
        ppi_transfer_advance(remaining, (size_t)copied);
    }
    return true;
}

/* Copies through a bounce buffer in `memory` that has the same page offset as the peer's buffer.
 * That avoids the kernel's slow copy (see ppi_string_copy_is_slow), and our extra copy stays in the
 * cache. */
static bool copy_through_bounce_buffer(pid_t pid, struct ppi_transfer *remaining, bool is_write,
                                       uint8_t *memory)
{
    uint8_t *bounce = memory + (remaining->address - (uintptr_t)memory) % PPI_SHM_PAGE;
    while (remaining->size > 0) {
        const size_t size = ppi_min(remaining->size, BOUNCE_SIZE);
        if (is_write)
            ppi_copy_long(bounce, remaining->local, size);
        if (!copy_by_cma(pid, &(struct ppi_transfer){bounce, size, .address = remaining->address},
                         is_write))
            return false;
        if (!is_write)
            ppi_copy_long(remaining->local, bounce, size);
        ppi_transfer_advance(remaining, size);
    }
    return true;
}

/* Logs once for each lane, because nothing else would explain the lower speed. */
static void log_failed_copy(const struct ppi_shm_link *link, int error)
{
    struct ppi_shm_rail *rail = ppi_shm_rail_of(link->link.rail);
    if (rail->has_logged_failed_copy || error == ESRCH)
        return;
    rail->has_logged_failed_copy = true;
    ppi_log(rail->log, PP_LOG_INFO,
            "cross-memory attach to process %d failed (%s), so large payloads go through the ring",
            (int)link->pid, ppi_errno_text(error).text);
}

/* Once the peer has died, its pid may come to belong to another process. That takes the death, a
 * wait and a fork, which last longer than one answer is trusted for. */
static bool is_alive(struct ppi_shm_link *link)
{
    const uint64_t now = ppi_clock_now();
    if (now - link->seen_alive < 100 * PPI_MICROSECOND)
        return true;
    if (ppi_shm_has_hung_up(link->socket, 0))
        return false;
    link->seen_alive = now;
    return true;
}

static bool copy_with_peer(struct ppi_shm_link *link, struct ppi_transfer *remaining, bool is_write)
{
    if (is_write && link->theirs->refuses_writes)
        return false;
    if (link->pid == 0 || !is_alive(link))
        return false;
    const uintptr_t ours = (uintptr_t)remaining->local, theirs = remaining->address;
    const bool is_aliased =
        is_write ? ppi_string_copy_is_slow(theirs, ours) : ppi_string_copy_is_slow(ours, theirs);
    uint8_t *memory = is_aliased ? malloc(PPI_SHM_PAGE + BOUNCE_SIZE) : NULL;
    const bool is_copied = memory
                               ? copy_through_bounce_buffer(link->pid, remaining, is_write, memory)
                               : copy_by_cma(link->pid, remaining, is_write);
    if (!is_copied)
        log_failed_copy(link, errno);
    free(memory);
    return is_copied;
}

static bool copy(struct ppi_link *link, const struct ppi_transfer *transfer, bool is_write)
{
    struct ppi_transfer remaining = *transfer;
    return copy_with_peer(ppi_shm_link_of(link), &remaining, is_write);
}

bool ppi_shm_copy_directly(struct ppi_shm_link *link, struct ppi_transfer *remaining, bool is_write)
{
    const bool is_copied = try_to_enter(link, is_write ? remaining->address : 0) &&
                           copy_with_peer(link, remaining, is_write);
    leave(&link->link);
    if (!is_copied || is_write)
        return is_copied;
    /* A peer that closes does not wait for our read, so the bytes are valid only if the peer is
     * still open afterwards. The memory barrier keeps that check after the copy. */
    ppi_shm_full_fence();
    return !atomic_load(&link->theirs->is_closed);
}

static bool share(struct ppi_link *base, int fd)
{
    struct ppi_shm_link *link = ppi_shm_link_of(base);
    if (!link->has_shared) {
        link->ours->shares_file = true;
        link->has_shared = ppi_shm_send_message(link->socket, "", 1, &fd, 1);
    }
    return link->has_shared;
}

const struct ppi_local_memory_ops ppi_shm_local_memory_ops = {
    .share = share,
    .map = ppi_shm_map,
    .unmap = ppi_shm_unmap,
    .enter = enter,
    .leave = leave,
    .copy = copy,
    .fence = fence,
    .has_left = has_left,
    .is_copying = is_copying,
    .await_copies = ppi_shm_await_lingering,
};
