/* Opens plain sockets. All of them are non-blocking and close-on-exec. */
#pragma once

#include <sys/un.h>

#include "base/settings/settings.h"
#include "system/interfaces.h"

/* A TCP segment with this much data fits the smallest MTU that IPv6 allows. */
enum { PPI_SAFE_SEGMENT = 1200 };

/* The functions here fail with ENETDOWN for a loopback address while the interface lo is down. */

/* These three return a socket, or -1 with errno set. They raise the limit on open files if that is
 * in the way. ppi_connect begins a TCP connection, and does not wait for it. It fails with
 * EDESTADDRREQ for a link-local address that names no interface. */
int ppi_socket(int family, int type);
int ppi_connect(const union ppi_endpoint *to);
int ppi_accept(int listener, union ppi_endpoint *from);

/* The socket's local address, or all zeros if it has none. */
union ppi_endpoint ppi_bound_to(int fd);
bool ppi_is_bound_to_loopback(int fd);

/* In the next three functions, `ip` is the one address to bind to, or NULL for all IPv4 and IPv6
 * addresses. */

/* Listens on a free port of `range`. */
pp_status ppi_listen(const struct ppi_ip *ip, struct ppi_port_range range, int *fd, uint16_t *port);

/* Takes a free port of `range` without listening on it. Until `fd` is closed, only this user's
 * ppi_listen_shared can use the port. */
pp_status ppi_reserve_port(const struct ppi_ip *ip, struct ppi_port_range range, int *fd,
                           uint16_t *port);

/* Listens on `port`, which must be free or reserved. Returns the socket, or -1 with errno set. */
int ppi_listen_shared(const struct ppi_ip *ip, uint16_t port);

/* Makes the address of a unix socket in the abstract namespace, and returns its size. */
socklen_t ppi_abstract_address(const char *name, struct sockaddr_un *address);
