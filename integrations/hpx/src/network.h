/* A started port, with all that the adapter keeps beside it. Nothing here knows HPX. */
#pragma once

#include "directory.h"
#include "inbox.h"
#include "outbox.h"

namespace parcelport_hpx
{

class network
{
  public:
    /* Joins the launcher's job. A failure ends the process. */
    explicit network(const std::string &settings);
    network(const network &) = delete;
    network &operator=(const network &) = delete;
    ~network();

    /* The lane on which this worker sends. Any thread may use any lane. */
    pp_port *lane_of(std::size_t worker) const
    {
        return lanes.size() == 1 ? port : lanes[worker % lanes.size()];
    }

    /* Makes progress on one lane, or on all. Returns false if there was nothing to do. */
    bool progress(pp_port *lane);
    bool progress_all();

    bool has_work() const
    {
        return in.has_work() || out.has_finished();
    }

    /* Whether no bytes are moving, in either direction. */
    bool is_idle() const;

    /* Delivers what was sent, and frees the port. `is_collective` says that all ranks are closing.
     * Without directory::begin_shutdown, the other localities take this one for lost. */
    void close(bool is_collective);

    pp_port *port; /* Null once closed. */
    std::vector<pp_port *> lanes;
    directory localities;
    inbox in;
    outbox out;
};

} // namespace parcelport_hpx
