/* The control messages by which localities meet and part. */
#include "directory.h"

#include <cstring>
#include <memory>
#include <random>

#include "failure.h"

namespace parcelport_hpx
{

/* A locality listens before its address is known to anyone, so there is no need to wait long. */
constexpr int LOCALITY_TIMEOUT_MS = 30000;

struct directory::attempt {
    directory *owner;
    address where;
    int peer;
};

directory::directory(pp_port *opened) : port(opened)
{
    const pp_handler handler = [](pp_port *, const pp_parcel *parcel, void *self) {
        static_cast<directory *>(self)->on_control(*parcel);
    };
    const pp_loss_handler on_loss = [](pp_port *, int peer, void *self) {
        static_cast<directory *>(self)->on_lost(peer);
    };
    check(port, pp_register(port, "hpx.control", handler, this, &control));
    pp_on_peer_lost(port, on_loss, this);
}

void directory::begin_as_rank()
{
    own_address = address::of_rank(pp_rank(port));
    own_locality = pp_rank(port);
    ranks = std::vector<route>(std::size_t(pp_size(port)));
    int rank = 0;
    for (route &each : ranks)
        each = rank++;
}

void directory::begin_outside_job(const std::string &agas, int timeout_ms)
{
    agas_contact = agas;
    agas_timeout_ms = timeout_ms;
    check(port, listen(""));
    std::random_device random;
    own_address = {-1, std::uint64_t(random()) << 32 | random(), pp_address(port)};
}

pp_status directory::listen(const std::string &where)
{
    const pp_connect_handler greet = [](pp_port *, int peer, void *user) {
        auto *self = static_cast<directory *>(user);
        self->send(peer, kind::hello, self->own_locality, self->own_address);
    };
    return pp_listen(port, where.empty() ? nullptr : where.c_str(), greet, this);
}

/* Most callers ignore the status. A send fails if the peer has gone, and on_lost deals with that.
 */
pp_status directory::send(int peer, kind what, int number, const address &where)
{
    const header head{what, number, where.rank, where.nonce};
    const std::string message =
        std::string(reinterpret_cast<const char *>(&head), sizeof head) + where.contact;
    return pp_send(port, peer, control, message.data(), message.size());
}

std::vector<int> directory::connected_peers()
{
    std::vector<int> numbers;
    const std::lock_guard guard(lock);
    for (const auto &[peer, state] : peers)
        if (peer >= pp_size(port))
            numbers.push_back(peer);
    return numbers;
}

void directory::announce(int locality)
{
    own_locality = locality;
    for (const int peer : connected_peers())
        send(peer, kind::hello, locality, own_address);
}

/* ---- Connecting ---- */

route &directory::find_connected(const address &where)
{
    std::unique_lock guard(lock);
    const auto [found, is_new] = routes.try_emplace(where, UNCONNECTED);
    if (is_new) {
        wanted.push_back(where);
        guard.unlock();
        pp_wake(port);
    }
    return found->second;
}

/* The caller holds the lock. */
route &directory::route_of(const address &where)
{
    return routes.try_emplace(where, UNCONNECTED).first->second;
}

/* Two localities may connect to each other at once. Both connections work, and the first is used.
 */
void directory::set_route(const address &where, int peer)
{
    const std::lock_guard guard(lock);
    int expected = UNCONNECTED;
    route_of(where).compare_exchange_strong(expected, peer);
}

void directory::connect_wanted()
{
    std::vector<address> addresses;
    {
        const std::lock_guard guard(lock);
        addresses.swap(wanted);
    }
    for (const address &where : addresses) {
        if (where.rank <= 0)
            connect(where);
        else if (send(find(address::of_rank(0)), kind::connect_back, where.rank, own_address))
            set_route(where, DEPARTED);
    }
}

void directory::connect(const address &where)
{
    const auto finish = [](pp_port *, pp_status status, void *user) {
        const std::unique_ptr<attempt> finished(static_cast<attempt *>(user));
        finished->owner->on_connected(*finished, status);
    };
    auto *started = new attempt{this, where, -1};
    const pp_status status =
        pp_connect(port, (where.is_rank() ? agas_contact : where.contact).c_str(),
                   where.is_rank() ? agas_timeout_ms : LOCALITY_TIMEOUT_MS, &started->peer,
                   pp_done{finish, started});
    if (status != PP_OK)
        finish(port, status, started);
}

void directory::on_connected(const attempt &finished, pp_status status)
{
    const address &where = finished.where;
    if (status == PP_OK) {
        /* The route is set when the other end's hello comes, so this hello precedes any parcel. */
        send(finished.peer, kind::hello, own_locality, own_address);
        const std::lock_guard guard(lock);
        peers[finished.peer].where = where;
        return;
    }
    const std::string cause = pp_last_error();
    if (has_begun_shutdown || has_said_goodbye) {
        set_route(where, DEPARTED);
        return;
    }
    std::unique_lock guard(lock);
    if (route_of(where) != UNCONNECTED)
        return;
    guard.unlock();
    if (where.is_rank())
        end_job(port, "cannot join the job whose AGAS is at " + agas_contact + ": " + cause +
                          "; give --hpx:agas=HOST:PORT to that job and to this locality");
    end_job(port, "cannot reach the locality at " + where.contact + ": " + cause);
}

void directory::on_connect_back(int source, int rank, const address &where)
{
    if (rank == pp_rank(port))
        find_connected(where);
    else if (send(rank, kind::connect_back, rank, where) != PP_OK)
        send(source, kind::rank_departed, rank, {});
}

void directory::on_control(const pp_parcel &parcel)
{
    header head;
    if (parcel.size < sizeof head)
        end_job(port, "peer " + std::to_string(parcel.source) + " sent a malformed message");
    std::memcpy(&head, parcel.data, sizeof head);
    const char *text = static_cast<const char *>(parcel.data);
    const address where{std::int32_t(head.rank), head.nonce,
                        std::string(text + sizeof head, text + parcel.size)};
    if (head.what == kind::connect_back)
        return on_connect_back(parcel.source, head.number, where);
    if (head.what == kind::rank_departed)
        return set_route(address::of_rank(head.number), DEPARTED);

    if (parcel.source >= pp_size(port))
        set_route(where, parcel.source);
    const std::lock_guard guard(lock);
    peers[parcel.source] = {where, head.number, head.what == kind::goodbye};
}

/* ---- Parting ---- */

void directory::begin_shutdown()
{
    has_begun_shutdown = true;
}

bool directory::is_shutting_down() const
{
    return has_begun_shutdown;
}

void directory::say_goodbye(bool tells_ranks)
{
    has_said_goodbye = true;
    for (const int peer : connected_peers())
        send(peer, kind::goodbye, own_locality, own_address);
    for (int rank = 0; tells_ranks && rank < pp_size(port); rank++)
        if (rank != pp_rank(port))
            send(rank, kind::goodbye, own_locality, own_address);
}

void directory::on_lost(int peer)
{
    const std::string cause = pp_last_error();
    peer_state lost;
    {
        const std::lock_guard guard(lock);
        if (auto entry = peers.extract(peer))
            lost = std::move(entry.mapped());
    }
    if (peer < pp_size(port))
        lost.where = address::of_rank(peer);
    /* A peer that never said hello has not become a locality. */
    if (has_said_goodbye || !lost.where)
        return;

    const int locality = lost.where.is_rank() ? lost.where.rank : lost.locality;
    std::string name = locality < 0 ? "a locality" : "locality " + std::to_string(locality);
    if (!lost.where.is_rank())
        name += " at " + lost.where.contact;
    if (!lost.has_said_goodbye)
        end_job(port, name + " is lost, so the job ends: " + cause);
    if (locality == 0 && !has_begun_shutdown)
        end_job(port, name + " has ended, and no other locality can go on without its AGAS");
}

} // namespace parcelport_hpx
