/* Opens sockets, and binds them to ports within the range that a firewall allows. */
#include "system/net/socket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "system/descriptors.h"
#include "system/stdio_descriptors.h"

enum use { LISTEN_ALONE, LISTEN_SHARED, RESERVE };
enum { SILENT_SECONDS = 30 };

int ppi_socket(int family, int type)
{
    int fd;
    do
        fd = PPI_ABOVE_STDIO(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    while (fd < 0 && ppi_descriptors_raise(errno));
    return fd;
}

static bool set_option(int fd, int level, int option, int value)
{
    return setsockopt(fd, level, option, &value, sizeof value) == 0;
}

/* Returns false, with errno set, if it is known beforehand that `address` cannot work. The kernel's
 * own errors for these cases vary with the routes, and name no cause. */
static bool is_usable(int fd, const union ppi_endpoint *address)
{
    const struct ppi_ip ip = ppi_endpoint_ip(address);
    struct ifreq lo = {.ifr_name = "lo"};
    if (ppi_ip_is_loopback(ip) && ioctl(fd, SIOCGIFFLAGS, &lo) == 0 && !(lo.ifr_flags & IFF_UP))
        errno = ENETDOWN;
    else if (ppi_ip_is_link_local(ip) && address->v6.sin6_scope_id == 0)
        errno = EDESTADDRREQ;
    else
        return true;
    return false;
}

int ppi_connect(const union ppi_endpoint *to)
{
    const int fd = ppi_socket(to->any.sa_family, SOCK_STREAM);
    if (fd < 0)
        return -1;
    /* The kernel may give this socket the very port that a job's root is about to listen on. */
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    /* With small segments in both directions, start-up and the lifelines work even on a path that
     * drops large packets. */
    if (!ppi_ip_is_loopback(ppi_endpoint_ip(to)))
        set_option(fd, IPPROTO_TCP, TCP_MAXSEG, PPI_SAFE_SEGMENT);
    if (!is_usable(fd, to) ||
        (connect(fd, &to->any, ppi_endpoint_size(to)) != 0 && errno != EINPROGRESS))
        return ppi_discard(fd);
    return fd;
}

int ppi_accept(int listener, union ppi_endpoint *from)
{
    int fd;
    do
        fd = PPI_ABOVE_STDIO(accept4(listener, &from->any, &(socklen_t){sizeof *from},
                                     SOCK_NONBLOCK | SOCK_CLOEXEC));
    while (fd < 0 && ppi_descriptors_raise(errno));
    return fd;
}

union ppi_endpoint ppi_bound_to(int fd)
{
    union ppi_endpoint at = {0};
    getsockname(fd, &at.any, &(socklen_t){sizeof at});
    return at;
}

bool ppi_is_bound_to_loopback(int fd)
{
    const union ppi_endpoint at = ppi_bound_to(fd);
    return ppi_ip_is_loopback(ppi_endpoint_ip(&at));
}

static bool take_port(int fd, const union ppi_endpoint *at, enum use use)
{
    if (!is_usable(fd, at))
        return false;
    if (at->any.sa_family == AF_INET6 && !set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0))
        return false;
    /* A connector sends first, so the kernel need not pass on a connection that stays silent. */
    if (use != RESERVE)
        set_option(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, SILENT_SECONDS);
    /* A reservation allows sharing only after it has bound, so no two get the same port. */
    if (use == RESERVE && ppi_endpoint_port(at) == 0)
        return bind(fd, &at->any, ppi_endpoint_size(at)) == 0 &&
               set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1);
    /* SO_REUSEADDR is needed because the last job's connections may linger in TIME_WAIT. Two
     * sockets with that option can bind to one port, but only one of them can listen. So even a
     * reservation listens for a moment, to find out whether the port is free. */
    if (!set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) ||
        !set_option(fd, SOL_SOCKET, SO_REUSEPORT, use == LISTEN_SHARED) ||
        bind(fd, &at->any, ppi_endpoint_size(at)) != 0 || listen(fd, SOMAXCONN) != 0)
        return false;
    return use != RESERVE ||
           (set_option(fd, SOL_SOCKET, SO_REUSEADDR, 0) && shutdown(fd, SHUT_RD) == 0 &&
            set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1));
}

static int open_port(const struct ppi_ip *ip, uint16_t port, enum use use)
{
    union ppi_endpoint at = ppi_endpoint_make(ip ? *ip : (struct ppi_ip){{0}}, port);
    int fd = ppi_socket(at.any.sa_family, SOCK_STREAM);
    if (fd < 0 && errno == EAFNOSUPPORT && !ip) {
        at.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        fd = ppi_socket(AF_INET, SOCK_STREAM);
    }
    return fd < 0 || take_port(fd, &at, use) ? fd : ppi_discard(fd);
}

static pp_status open_in_range(const struct ppi_ip *ip, struct ppi_port_range range, enum use use,
                               int *fd, uint16_t *port)
{
    /* Ranks that start together begin at different ports, and so seldom need a second try. */
    unsigned count = range.last - range.first + 1U, start = (unsigned)gettid();
    for (unsigned i = 0; i < count; i++) {
        *fd = open_port(ip, (uint16_t)(range.first + (start + i) % count), use);
        if (*fd >= 0 || errno != EADDRINUSE)
            break;
    }
    if (*fd < 0 && errno == EADDRINUSE && range.first != 0)
        return ppi_fail(PP_ERR_BOOTSTRAP,
                        "every port of port_range, %u-%u, is in use on this host; widen it",
                        range.first, range.last);
    if (*fd < 0)
        return ppi_fail(PP_ERR_BOOTSTRAP, "cannot take a TCP port on %s: %s",
                        ip ? ppi_ip_text(*ip).text : "this host", ppi_errno_text(errno).text);

    const union ppi_endpoint bound = ppi_bound_to(*fd);
    *port = ppi_endpoint_port(&bound);
    return PP_OK;
}

pp_status ppi_listen(const struct ppi_ip *ip, struct ppi_port_range range, int *fd, uint16_t *port)
{
    return open_in_range(ip, range, LISTEN_ALONE, fd, port);
}

pp_status ppi_reserve_port(const struct ppi_ip *ip, struct ppi_port_range range, int *fd,
                           uint16_t *port)
{
    return open_in_range(ip, range, RESERVE, fd, port);
}

int ppi_listen_shared(const struct ppi_ip *ip, uint16_t port)
{
    return open_port(ip, port, LISTEN_SHARED);
}

socklen_t ppi_abstract_address(const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "%s", name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
}
