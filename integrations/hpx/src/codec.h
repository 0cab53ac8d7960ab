/* Turns HPX's parcels into messages and back, and keeps HPX's counters of both. An error in
 * either direction ends the job. */
#pragma once

#include <hpx/config.hpp>
#include <hpx/modules/parcelset_base.hpp>
#include <hpx/modules/serialization.hpp>
#include <hpx/modules/timing.hpp>

#include "inbox.h"
#include "outbox.h"

namespace parcelport_hpx
{

/* Reads no clock unless HPX has counters for the time. */
struct stopwatch {
#if defined(HPX_HAVE_PARCELPORT_COUNTERS)
    std::int64_t nanoseconds() const
    {
        return timer.elapsed_nanoseconds();
    }

    hpx::chrono::high_resolution_timer timer;
#endif
};

struct outgoing_parcel final : outgoing {
    outgoing_parcel(hpx::parcelset::parcel &&sent, hpx::parcelset::parcel_write_handler_type &&then)
        : parcel(std::move(sent)), on_written(std::move(then))
    {
    }

    hpx::parcelset::parcel parcel;
    hpx::parcelset::parcel_write_handler_type on_written;
#if defined(HPX_HAVE_PARCELPORT_COUNTERS)
    hpx::parcelset::data_point statistics;
    stopwatch since_encoding;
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

    /* Fills the message's body and chunks, and chooses its action. */
    void encode(outgoing_parcel &message);
    /* Calls the write handler. */
    void finish(outgoing_parcel &message);

    /* Decodes a message that is here in full, and starts its action. */
    void run(const pp_parcel &whole, std::size_t worker);
    /* Decodes the body, and sets where the chunks go. */
    void prepare(transfer &incoming);
    /* Starts the action, whose chunks have arrived. */
    static void run(transfer &incoming, std::size_t worker);

    /* Calls `progress`. Where it returns true, HPX's counters get its time as time to receive. */
    template <typename Function> bool time_receiving(Function progress)
    {
#if defined(HPX_HAVE_PARCELPORT_COUNTERS)
        const stopwatch watch;
        if (!progress())
            return false;
        receiving_time += watch.nanoseconds();
        return true;
#else
        return progress();
#endif
    }

  private:
    struct input;

    std::size_t serialize(outgoing_parcel &message,
                          std::vector<hpx::serialization::serialization_chunk> &parts);
    hpx::parcelset::parcel decode(input &message, bool places_chunks);

    hpx::parcelset::parcelport &owner;
    const inbox &in;
    const std::uint32_t flags;
#if defined(HPX_HAVE_PARCELPORT_COUNTERS)
    std::atomic<std::int64_t> receiving_time{0};
#endif
};

} // namespace parcelport_hpx
