/* Sends messages without ever blocking, and keeps those for which there is no room yet. */
#pragma once

#include <memory>
#include <unordered_map>

#include "byte_buffer.h"
#include "directory.h"
#include "queue.h"

namespace parcelport_hpx
{

class outbox;

/* A serialized parcel of HPX's. A derived class owns the memory of the chunks. */
struct outgoing {
    virtual ~outgoing() = default;

    const route *destination = nullptr;
    pp_action action = 0;
    byte_buffer body;
    bool is_body_a_chunk = false; /* It is then the only chunk, which the library does not copy. */
    std::vector<pp_chunk> chunks;
    pp_status status = PP_OK;
    outbox *owner = nullptr;
};

class outbox
{
  public:
    using message = std::unique_ptr<outgoing>;

    /* Returns the message if it has already been sent or has failed. Otherwise the message comes
     * out of take_finished later. */
    message send(pp_port *lane, message sent);
    /* Leaves the message to the next call of `retry`. It needs next to no stack. */
    void defer(pp_port *port, message sent);
    /* Posts what it can of the backlog, and returns whether that was anything. */
    bool retry(pp_port *lane);
    /* Fails the messages for localities that are not connected yet. */
    void abandon_unconnected();

    message take_finished()
    {
        return finished.pop();
    }

    bool has_finished() const
    {
        return !finished.is_empty();
    }

    std::size_t backlog_size() const
    {
        return waiting.load(std::memory_order_relaxed);
    }

    /* Whether every message has been sent, and taken back. */
    bool is_empty() const
    {
        return waiting == 0 && posted == 0 && finished.is_empty();
    }

  private:
    bool try_post(pp_port *lane, message &sent);
    bool is_backed_up(const route *destination);

    std::mutex lock; /* For the backlog. */
    std::unordered_map<const route *, std::deque<message>> backlog;
    std::atomic<std::size_t> waiting{0}, posted{0};
    queue<message> finished;
};

} // namespace parcelport_hpx
