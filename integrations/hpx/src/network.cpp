/* The port's start, its progress and its end. */
#include "network.h"

#include <algorithm>
#include <utility>

#include "failure.h"

namespace parcelport_hpx
{

/* How long a locality that leaves alone waits for the others to take what it has sent. */
constexpr int LEAVE_TIMEOUT_MS = 10000;

static pp_port *open_port(const std::string &settings)
{
    pp_port *port;
    check(nullptr, pp_open(settings.c_str(), &port));
    return port;
}

network::network(const std::string &settings)
    : port(open_port(settings)), localities(port), in(port)
{
    check(port, pp_start(port));
    for (int i = 0; i < pp_lane_count(port); i++)
        lanes.push_back(pp_lane(port, i));
}

network::~network()
{
    if (port)
        close(false);
}

bool network::progress(pp_port *lane)
{
    const bool has_events = pp_progress(lane) > 0;
    const bool may_have_more = in.refill(lane);
    return out.retry(lane) || has_events || may_have_more;
}

bool network::progress_all()
{
    bool has_happened = false;
    for (pp_port *lane : lanes)
        has_happened |= progress(lane);
    return has_happened;
}

bool network::is_idle() const
{
    return std::all_of(lanes.begin(), lanes.end(), pp_is_idle);
}

void network::close(bool is_collective)
{
    const bool is_orderly = localities.is_shutting_down();
    out.abandon_unconnected();
    while (is_orderly && out.backlog_size() > 0) {
        /* Nothing decodes any more, and a full queue would hold back a peer that also closes. */
        while (const pp_parcel *dropped = in.take_copied())
            pp_release(port, dropped);
        if (!progress_all())
            pp_wait(port, 1);
    }
    if (is_orderly)
        localities.say_goodbye(!is_collective);
    const pp_status status =
        is_orderly && is_collective ? pp_close(port) : pp_leave(port, LEAVE_TIMEOUT_MS);
    port = nullptr;
    /* PP_ERR_PEER_LOST says only that a rank has left before. */
    if (status != PP_OK && status != PP_ERR_PEER_LOST)
        report(pp_last_error());
}

} // namespace parcelport_hpx
