/* The parcelport that HPX's runtime calls. */
#pragma once

#include <hpx/config.hpp>
#include <hpx/modules/parcelset_base.hpp>

#include "network.h"

namespace parcelport_hpx
{

/* Where rank 0 accepts localities that connect. */
struct listener {
    enum class need {
        none,
        optional, /* HPX's default. Any port will do, and the job goes on without one. */
        required,
        at_boot, /* Some of the first localities are not ranks, and AGAS waits for them. */
    };

    need how = need::none;
    std::string host, port;
};

inline std::string join_host_and_port(const std::string &host, const std::string &port)
{
    const bool is_bare_ipv6 = host.find(':') != std::string::npos && host.front() != '[';
    return (is_bare_ipv6 ? "[" + host + "]" : host) + ":" + port;
}

/* The caller owns the result. */
hpx::parcelset::parcelport *make_adapter(const hpx::util::runtime_configuration &ini,
                                         std::unique_ptr<network> started, const listener &agas);

} // namespace parcelport_hpx
