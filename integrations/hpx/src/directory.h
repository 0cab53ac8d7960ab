/* Finds the peer number of each locality, connects to localities outside the job, and tells a
 * locality that has left from one that is lost. */
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include <parcelport.h>

#include "address.h"

namespace parcelport_hpx
{

/* A locality's peer number, or one of these states. A route lives as long as its directory. */
using route = std::atomic<int>;
enum { UNCONNECTED = -1, DEPARTED = -2 };

/*
 * Of the job's ranks, only rank 0 listens. Every connected locality listens too. So a connected
 * locality reaches another rank by asking it, through rank 0, to connect back.
 */
class directory
{
  public:
    /* Registers an action, so the port must not have started. */
    explicit directory(pp_port *opened);

    /* Call one of these two after pp_start. `agas` is the "host:port" at which rank 0 listens. */
    void begin_as_rank();
    void begin_outside_job(const std::string &agas, int timeout_ms);

    /* Lets localities connect to this one. */
    pp_status listen(const std::string &where);
    /* Tells the connected peers HPX's number for this locality, for their messages. */
    void announce(int locality);

    const address &here() const
    {
        return own_address;
    }

    /* Never blocks. A route that is not connected yet is left to connect_wanted. */
    route &find(const address &where)
    {
        return where.is_rank() && !ranks.empty() ? ranks.at(std::size_t(where.rank))
                                                 : find_connected(where);
    }

    /* Begins the connections that `find` has asked for. May block. */
    void connect_wanted();

    /* Notes that HPX has begun an orderly shutdown of this locality. */
    void begin_shutdown();
    bool is_shutting_down() const;
    /* Tells the connected peers, and if asked the other ranks, that this locality is about to go.
     * From then on, no loss ends the job. May block. */
    void say_goodbye(bool tells_ranks);

  private:
    enum class kind : std::int32_t { hello, goodbye, connect_back, rank_departed };

    /* A control message is this header, and then the contact of the address that it carries. */
    struct header {
        kind what;
        std::int32_t number; /* A hello's locality, or the rank that the message is about. */
        std::int64_t rank;
        std::uint64_t nonce;
    };

    struct peer_state {
        address where;
        int locality = -1;
        bool has_said_goodbye = false;
    };

    struct attempt;

    route &find_connected(const address &where);
    route &route_of(const address &where);
    pp_status send(int peer, kind what, int number, const address &where);
    std::vector<int> connected_peers();
    void connect(const address &where);
    void set_route(const address &where, int peer);
    void on_connected(const attempt &finished, pp_status status);
    void on_control(const pp_parcel &parcel);
    void on_connect_back(int source, int rank, const address &where);
    void on_lost(int peer);

    pp_port *const port;
    pp_action control = 0;
    address own_address;
    std::string agas_contact;
    int agas_timeout_ms = 0;
    std::vector<route> ranks; /* Empty outside the job. */
    std::atomic<int> own_locality{-1};
    std::atomic<bool> has_begun_shutdown{false}, has_said_goodbye{false};

    std::mutex lock; /* For the members below. It is not held during a call of the library. */
    /* A departed locality stays here, so that a late parcel for it fails at once. */
    std::map<address, route> routes;
    std::map<int, peer_state> peers;
    std::vector<address> wanted;
};

} // namespace parcelport_hpx
