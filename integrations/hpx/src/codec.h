/* Turns HPX's parcels into messages and back, and keeps HPX's counters of both. */
#pragma once

#include <hpx/config.hpp>
#include <hpx/modules/parcelset_base.hpp>
#include <hpx/modules/timing.hpp>

#include "inbox.h"
#include "outbox.h"

namespace parcelport_hpx
{

struct outgoing_parcel final : outgoing {
    outgoing_parcel(hpx::parcelset::parcel &&sent, hpx::parcelset::parcel_write_handler_type &&then)
        : parcel(std::move(sent)), on_written(std::move(then))
    {
    }

    hpx::parcelset::parcel parcel;
    hpx::parcelset::parcel_write_handler_type on_written;
#if defined(HPX_HAVE_PARCELPORT_COUNTERS)
    hpx::parcelset::data_point statistics;
    hpx::chrono::high_resolution_timer timer;
#endif
};

class codec
{
  public:
    codec(hpx::parcelset::parcelport &counted, const inbox &receiving);

    std::uint32_t archive_flags() const
    {
        return flags;
    }

    /* Fills the message's body and chunks, and chooses its action. Returns false after an error,
     * which HPX has reported. */
    bool encode(outgoing_parcel &message);
    /* Calls the write handler. */
    void finish(outgoing_parcel &message);

    /* Decodes a message that is here in full, and starts its action. */
    void run(const pp_parcel &parcel, std::size_t worker);
    /* Decodes the body, and sets where the chunks go. */
    void prepare(transfer &incoming, std::size_t worker);
    /* Starts the action, whose chunks have arrived. */
    static void run(transfer &incoming, std::size_t worker);

    /* Calls `progress`. Where it returns true, HPX's counters get its time as time to receive. */
    template <typename Function> bool time_receiving(Function progress)
    {
#if defined(HPX_HAVE_PARCELPORT_COUNTERS)
        const hpx::chrono::high_resolution_timer timer;
        if (!progress())
            return false;
        receiving_time += timer.elapsed_nanoseconds();
        return true;
#else
        return progress();
#endif
    }

  private:
    struct input;

    input read_trailer(const char *body, std::size_t size, const pp_chunk *chunks,
                       std::size_t chunk_count);

    hpx::parcelset::parcelport &owner;
    const inbox &in;
    const std::uint32_t flags;
#if defined(HPX_HAVE_PARCELPORT_COUNTERS)
    std::atomic<std::int64_t> receiving_time{0};
#endif
};

} // namespace parcelport_hpx
