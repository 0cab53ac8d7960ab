/* Plain sockets. All are non-blocking and close-on-exec. */
#ifndef PPI_NET_H
#define PPI_NET_H

#include <sys/un.h>

#include "base/settings/settings.h"
#include "system/interfaces.h"

/* Returns -1, with errno set, only once the limit on open files can be raised no further. */
int ppi_socket(int family, int type);

/* Begins to connect, and does not wait. Returns 0, or an errno. */
int ppi_connect(int fd, const union ppi_endpoint *to);

/* This end's address. All zeros if it has none. */
union ppi_endpoint ppi_bound_to(int fd);

/* In the three below, `ip` is the one address to use, or NULL for all, IPv4 and IPv6 alike. */

/* Listens on a free port of `range`. */
pp_status ppi_listen(const struct ppi_ip *ip, struct ppi_port_range range, int *fd, uint16_t *port);

/* Takes a free port of `range` without listening on it. Until `fd` is closed, the port is refused
 * to everyone but this user's ppi_listen_shared. */
pp_status ppi_reserve_port(const struct ppi_ip *ip, struct ppi_port_range range, int *fd,
                           uint16_t *port);

/* Listens on `port`, which is free or reserved as above. Returns -1, with errno set, if not. */
int ppi_listen_shared(const struct ppi_ip *ip, uint16_t port);

/* The address of a unix socket that has this name and no file. Returns its size. */
socklen_t ppi_abstract_address(const char *name, struct sockaddr_un *address);

#endif
