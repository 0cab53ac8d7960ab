/* Holds what has arrived until a thread decodes it. Decoding may suspend an HPX thread and resume
 * it on another worker, so no callback of the library decodes. */
#pragma once

#include <list>
#include <memory>
#include <unordered_map>
#include <vector>

#include <parcelport.h>

#include "queue.h"

namespace parcelport_hpx
{

/*
 * A message whose chunks land in the action's own arguments. Those exist only once HPX has decoded
 * the body, so the placer defers the parcel until then:
 *
 *   placer: waiting -> take_unplaced -> HPX decodes, and sets `is_decoded` -> placer: PP_OK
 *           -> the chunks arrive -> take_placed -> HPX runs the action
 */
struct transfer {
    std::vector<char> body;
    std::vector<pp_chunk> chunks;
    std::size_t bytes = 0; /* In the chunks. */
    std::shared_ptr<void> decoded;
    std::atomic<bool> is_decoded{false};
};

class inbox
{
  public:
    /* Registers the actions, so the port must not have started. */
    explicit inbox(pp_port *opened);

    pp_action boot_action = 0;   /* For the registration of a locality with AGAS. */
    pp_action copied_action = 0; /* HPX copies the arguments out of the library's memory. */
    pp_action placed_action = 0; /* See `transfer`. */

    /* Takes some of the lane's parcels of `copied_action` from the library, unless earlier ones are
     * still here. The rest stay in the library's queue, which holds senders back when it is full.
     * Returns false only if that queue was found empty. */
    bool refill(pp_port *lane);

    /* The caller gives these parcels to pp_release. */
    const pp_parcel *take_boot()
    {
        return boot.pop();
    }

    const pp_parcel *take_copied()
    {
        return copied.pop();
    }

    transfer *take_unplaced()
    {
        return unplaced.pop();
    }

    std::unique_ptr<transfer> take_placed()
    {
        return placed.pop();
    }

    /* Whether anything waits for HPX's workers. */
    bool has_work() const
    {
        return !copied.is_empty() || !unplaced.is_empty() || !placed.is_empty();
    }

  private:
    /* One peer's transfers, in order of arrival. Only the active ones have their arguments
     * allocated. */
    struct source {
        std::list<std::unique_ptr<transfer>> waiting, active;
        std::size_t active_bytes = 0;
    };

    pp_status place(const pp_parcel &parcel, pp_chunk *chunks, void **context);
    void on_placed(const pp_parcel &parcel);
    void activate(source &from);

    pp_port *const port;
    queue<const pp_parcel *> boot, copied;
    queue<transfer *> unplaced;
    queue<std::unique_ptr<transfer>> placed;
    std::mutex lock; /* For `sources`, which the callbacks of all lanes share. */
    std::unordered_map<int, source> sources;
};

} // namespace parcelport_hpx
