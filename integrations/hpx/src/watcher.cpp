/* While workers poll, the watcher only checks once a period that they still do. Otherwise it sleeps
 * on the lanes' descriptors, with no timer. */
#include "watcher.h"

#include <chrono>

#include <poll.h>
#include <pthread.h>

#include "failure.h"

namespace parcelport_hpx
{

constexpr int PERIOD_MS = 1;

watcher::watcher(network &watched, hooks callbacks) : net(watched), call(std::move(callbacks))
{
}

watcher::~watcher()
{
    stop();
}

void watcher::start()
{
    thread = std::thread([this] { run(); });
    pthread_setname_np(thread.native_handle(), "pp-hpx");
}

void watcher::stop()
{
    if (!thread.joinable())
        return;
    is_stopping = true;
    pp_wake(net.port);
    thread.join();
}

void watcher::sleep_on_lanes(int timeout_ms)
{
    std::vector<pollfd> descriptors;
    for (pp_port *lane : net.lanes) {
        descriptors.push_back({pp_fd(lane), POLLIN, 0});
        const pp_status status = descriptors.back().fd < 0 ? PP_ERR_PROVIDER : pp_arm(lane);
        if (status == PP_AGAIN)
            return;
        check(net.port, status);
    }
    poll(descriptors.data(), descriptors.size(), timeout_ms);
}

void watcher::run()
{
    using clock = std::chrono::steady_clock;
    constexpr std::chrono::milliseconds period(PERIOD_MS);
    clock::time_point next_summons;
    while (!is_stopping) {
        const bool is_served = was_served.exchange(false), is_polled = was_polled.exchange(false);
        const bool was_busy = !is_polled && net.progress_all();
        net.localities.connect_wanted();
        while (const pp_parcel *parcel = net.in.take_boot()) {
            call.decode_boot(*parcel);
            pp_release(net.port, parcel);
        }
        /* The summons is repeated, because a worker that is just falling asleep misses it. */
        const bool has_work = net.has_work();
        if (is_served) {
            next_summons = {};
        } else if (has_work && clock::now() >= next_summons) {
            call.summon();
            next_summons = clock::now() + period;
        }
        if (is_polled)
            std::this_thread::sleep_for(period);
        else
            sleep_on_lanes(has_work || was_busy ? PERIOD_MS : -1);
    }
}

} // namespace parcelport_hpx
