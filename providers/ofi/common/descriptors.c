/* Finds libfabric's descriptors among those of the process, by their addresses or their device. */
#include "providers/ofi/common/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <rdma/fi_cm.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include "providers/ofi/common/domain.h"
#include "system/children.h"

enum { MOST_UNSENT = 1 << 20 };

struct ends {
    union ppi_endpoint ours;
    const union ppi_endpoint *theirs;
};

static bool is_at(int fd, const union ppi_endpoint *address)
{
    union ppi_endpoint found = {0};
    return getsockname(fd, &found.any, &(socklen_t){sizeof found}) == 0 &&
           ppi_endpoint_equal(&found, address);
}

static bool has_ends(int fd, const void *wanted)
{
    const struct ends *ends = wanted;
    union ppi_endpoint found = {0};
    if (!is_at(fd, &ends->ours))
        return false;
    int listens = 0;
    if (!ends->theirs)
        return getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) ==
                   0 &&
               listens;
    /* Unlike getpeername, SO_PEERNAME also works during the TCP handshake. */
    socklen_t size = ppi_endpoint_size(&ends->ours);
    return getsockopt(fd, SOL_SOCKET, SO_PEERNAME, &found, &size) == 0 &&
           ppi_endpoint_equal(&found, ends->theirs);
}

static int claim(int fd)
{
    if (fd >= 0) {
        fcntl(fd, F_SETFD, FD_CLOEXEC);
        ppi_hide_from_children(fd);
    }
    return fd;
}

int ppi_ofi_claim_socket(struct fid *object, const union ppi_endpoint *peer, int hint)
{
    struct ends ends = {.theirs = peer};
    if (fi_getname(object, &ends.ours, &(size_t){sizeof ends.ours}) != 0)
        return -1;
    const int fd = ppi_descriptors_find(has_ends, &ends, hint);
    if (fd < 0)
        return -1;
    /* Accepted sockets inherit both options below from their listener. libfabric reads a
     * connection's private data while the socket still blocks. Without a timeout, a client that
     * announced data and sent none would stall this rank. */
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_usec = 1},
               sizeof(struct timeval));
    /* A frame waits behind whatever the socket has not sent yet, which could be 4 MiB without this
     * limit. On loopback that much is soon sent, and a limit would only cost bandwidth. */
    if (!ppi_ip_is_loopback(ppi_endpoint_ip(&ends.ours)))
        setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){MOST_UNSENT}, sizeof(int));
    return claim(fd);
}

static bool is_unclaimed_at(int fd, const void *listener)
{
    return fcntl(fd, F_GETFD) == 0 && is_at(fd, listener);
}

int ppi_ofi_claim_accepted(const union ppi_endpoint *listener, int hint)
{
    return claim(ppi_descriptors_find(is_unclaimed_at, listener, hint));
}

/* Always returns false, so that the scan visits every descriptor. */
static bool shut_down_if_at(int fd, const void *listener)
{
    if (is_at(fd, listener))
        shutdown(fd, SHUT_RDWR);
    return false;
}

void ppi_ofi_shut_down_sockets_at(const union ppi_endpoint *address)
{
    ppi_descriptors_find(shut_down_if_at, address, 0);
}

struct manager {
    dev_t device;
    int set; /* The event queue's descriptor is an epoll set. */
};

static bool is_manager(int fd, const void *wanted)
{
    const struct manager *manager = wanted;
    struct stat file;
    struct epoll_event nothing = {0};
    if (fstat(fd, &file) != 0 || !S_ISCHR(file.st_mode) || file.st_rdev != manager->device)
        return false;
    /* The only way to ask whether an epoll set has a descriptor is to try to add it. */
    if (epoll_ctl(manager->set, EPOLL_CTL_ADD, fd, &nothing) != 0)
        return errno == EEXIST;
    epoll_ctl(manager->set, EPOLL_CTL_DEL, fd, NULL);
    return false;
}

int ppi_ofi_claim_manager(struct fid *events)
{
    struct stat file;
    struct manager manager;
    if (stat("/dev/infiniband/rdma_cm", &file) != 0 ||
        fi_control(events, FI_GETWAIT, &manager.set) != 0)
        return -1;
    manager.device = file.st_rdev;
    return claim(ppi_descriptors_find(is_manager, &manager, manager.set));
}

void ppi_ofi_close_claimed(void *object, int fd)
{
    ppi_forget_hidden(fd);
    ppi_ofi_close_object(object);
}
