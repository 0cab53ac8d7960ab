/* The backlog of each destination, and the completion of messages with chunks. */
#include "outbox.h"

#include "failure.h"

namespace parcelport_hpx
{

static void note_status(outgoing &sent, pp_status status)
{
    sent.status = status;
    /* HPX's write handlers take only an error code. A loss is reported by the directory. */
    if (status != PP_OK && status != PP_ERR_PEER_LOST && status != PP_ERR_CANCELED)
        report(pp_last_error());
}

/* Returns false if the message has to wait. Takes the message if the library borrows its chunks. */
bool outbox::try_post(pp_port *lane, message &sent)
{
    const int peer = *sent->destination;
    if (peer == UNCONNECTED)
        return false;
    if (peer == DEPARTED) {
        note_status(*sent, PP_ERR_PEER_LOST);
        return true;
    }
    const auto on_done = [](pp_port *, pp_status status, void *user) {
        message done(static_cast<outgoing *>(user));
        outbox &self = *done->owner;
        note_status(*done, status);
        self.finished.push(std::move(done));
        self.posted--;
    };
    const bool is_borrowed = !sent->chunks.empty();
    if (is_borrowed) {
        sent->owner = this;
        posted++;
    }
    const std::size_t body_size = sent->is_body_a_chunk ? 0 : sent->body.size();
    const pp_status status =
        pp_post(lane, peer, sent->action, sent->body.begin(), body_size, sent->chunks.data(),
                sent->chunks.size(), is_borrowed ? pp_done{on_done, sent.get()} : pp_done{});
    if (is_borrowed && status == PP_OK) {
        /* Another thread may have run on_done and freed the message by now. */
        [[maybe_unused]] const outgoing *borrowed = sent.release();
        return true;
    }
    if (is_borrowed)
        posted--;
    if (status != PP_AGAIN)
        note_status(*sent, status);
    return status != PP_AGAIN;
}

bool outbox::is_backed_up(const route *destination)
{
    if (backlog_size() == 0)
        return false;
    const std::lock_guard guard(lock);
    return backlog.count(destination) > 0;
}

outbox::message outbox::send(pp_port *lane, message sent)
{
    if (!is_backed_up(sent->destination) && try_post(lane, sent))
        return sent;
    defer(lane, std::move(sent));
    return nullptr;
}

void outbox::defer(pp_port *port, message sent)
{
    std::unique_lock guard(lock);
    std::deque<message> &messages = backlog[sent->destination];
    const bool is_first = messages.empty();
    messages.push_back(std::move(sent));
    waiting++;
    guard.unlock();
    /* The watcher may be asleep, and this thread may go on to compute. */
    if (is_first)
        pp_wake(port);
}

bool outbox::retry(pp_port *lane)
{
    if (backlog_size() == 0)
        return false;
    bool has_posted = false;
    const std::lock_guard guard(lock);
    for (auto each = backlog.begin(); each != backlog.end();) {
        std::deque<message> &messages = each->second;
        for (; !messages.empty() && try_post(lane, messages.front()); messages.pop_front()) {
            if (messages.front())
                finished.push(std::move(messages.front()));
            waiting--;
            has_posted = true;
        }
        each = messages.empty() ? backlog.erase(each) : std::next(each);
    }
    return has_posted;
}

void outbox::abandon_unconnected()
{
    static const route departed{DEPARTED};
    const std::lock_guard guard(lock);
    for (auto &[destination, messages] : backlog)
        if (*destination == UNCONNECTED)
            for (const message &abandoned : messages)
                abandoned->destination = &departed;
}

} // namespace parcelport_hpx
