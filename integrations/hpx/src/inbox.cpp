/* The callbacks of the actions that carry HPX's parcels. */
#include "inbox.h"

#include <algorithm>

#include "failure.h"

namespace parcelport_hpx
{

/* Two transfers at once hide the time to decode the next. More would only spread a stream over
 * memory that is not in the cache, unless they are small. */
constexpr std::size_t FEWEST_ACTIVE = 2, ENOUGH_BYTES = 2 << 20;
constexpr int TAKEN_AT_ONCE = 64;

inbox::inbox(pp_port *opened) : port(opened)
{
    const pp_handler keep = [](pp_port *lane, const pp_parcel *parcel, void *self) {
        const pp_parcel *kept;
        check(lane, pp_keep(lane, parcel, &kept));
        static_cast<inbox *>(self)->boot.push(kept);
    };
    const pp_placer placer = [](pp_port *, const pp_parcel *parcel, pp_chunk *chunks,
                                void **context, void *self) {
        return static_cast<inbox *>(self)->place(*parcel, chunks, context);
    };
    const pp_handler finish = [](pp_port *, const pp_parcel *parcel, void *self) {
        static_cast<inbox *>(self)->on_placed(*parcel);
    };
    check(port, pp_register(port, "hpx.boot", keep, this, &boot_action));
    check(port, pp_register_queued(port, "hpx.copied", &copied_action));
    check(port, pp_register(port, "hpx.placed", finish, this, &placed_action));
    check(port, pp_set_placer(port, placed_action, placer));
    /* HPX promises no order, so a small parcel need not wait for a large one. */
    check(port, pp_set_unordered(port, copied_action));
    check(port, pp_set_unordered(port, placed_action));
}

bool inbox::refill(pp_port *lane)
{
    if (!copied.is_empty())
        return true;
    const pp_parcel *parcels[TAKEN_AT_ONCE];
    const int count = pp_take(lane, parcels, TAKEN_AT_ONCE);
    if (count > 0)
        copied.push(parcels, count);
    return count > 0;
}

/* The caller holds the lock. */
void inbox::activate(source &from)
{
    while (!from.waiting.empty() &&
           (from.active.size() < FEWEST_ACTIVE || from.active_bytes < ENOUGH_BYTES)) {
        from.active.splice(from.active.end(), from.waiting, from.waiting.begin());
        from.active_bytes += from.active.back()->bytes;
        unplaced.push(from.active.back().get());
    }
}

pp_status inbox::place(const pp_parcel &parcel, pp_chunk *chunks, void **context)
{
    if (const auto *known = static_cast<const transfer *>(*context)) {
        /* This pairs with the store by the thread that has set the chunks' places. */
        if (!known->is_decoded.load(std::memory_order_acquire))
            return PP_AGAIN;
        std::copy(known->chunks.begin(), known->chunks.end(), chunks);
        return PP_OK;
    }
    auto added = std::make_unique<transfer>();
    const char *body = static_cast<const char *>(parcel.data);
    added->body.assign(body, body + parcel.size);
    for (std::size_t i = 0; i < parcel.chunk_count; i++) {
        added->chunks.push_back({nullptr, chunks[i].size});
        added->bytes += chunks[i].size;
    }
    *context = added.get();
    const std::lock_guard guard(lock);
    source &from = sources[parcel.source];
    from.waiting.push_back(std::move(added));
    activate(from);
    return PP_AGAIN;
}

void inbox::on_placed(const pp_parcel &parcel)
{
    /* The directory deals with a loss. The transfer is freed with the inbox, because freeing its
     * arguments runs HPX's code. */
    if (parcel.status == PP_ERR_PEER_LOST || parcel.status == PP_ERR_CANCELED)
        return;
    check(port, parcel.status);
    const std::lock_guard guard(lock);
    source &from = sources[parcel.source];
    const auto found = std::find_if(from.active.begin(), from.active.end(),
                                    [&](const auto &each) { return each.get() == parcel.context; });
    if (found == from.active.end())
        end_job(port, "peer " + std::to_string(parcel.source) + " sent a transfer with no chunks");
    from.active_bytes -= (*found)->bytes;
    placed.push(std::move(*found));
    from.active.erase(found);
    activate(from);
    if (from.active.empty())
        sources.erase(parcel.source);
}

} // namespace parcelport_hpx
