/* A thread that makes progress whenever HPX's workers do not: before they start, while they
 * compute, and while they sleep in HPX's idle back-off. */
#pragma once

#include <functional>
#include <thread>

#include "network.h"

namespace parcelport_hpx
{

class watcher
{
  public:
    /* Both run on the watcher's thread. `summon` is called about once a period, for as long as the
     * network has work that no worker takes. */
    struct hooks {
        std::function<void(const pp_parcel &)> decode_boot;
        std::function<void()> summon;
    };

    watcher(network &watched, hooks callbacks);
    watcher(const watcher &) = delete;
    watcher &operator=(const watcher &) = delete;
    ~watcher();

    void start();
    void stop();

    /* Notes that a worker makes progress, and takes the network's work. */
    void note_served()
    {
        raise(was_served);
        raise(was_polled);
    }

    /* Returns true about once a period, unless workers poll. The caller must then make progress. A
     * thread that keeps sending does so, to keep the watcher from competing with it for the lane.
     */
    bool claim_poll()
    {
        return raise(was_polled);
    }

  private:
    /* The flags guard no data. Testing first keeps their cache line shared among the workers. */
    static bool raise(std::atomic<bool> &flag)
    {
        if (flag.load(std::memory_order_relaxed))
            return false;
        flag.store(true, std::memory_order_relaxed);
        return true;
    }

    void run();
    void sleep_on_lanes(int timeout_ms);

    network &net;
    const hooks call;
    std::atomic<bool> was_served{false}, was_polled{false}, is_stopping{false};
    std::thread thread;
};

} // namespace parcelport_hpx
