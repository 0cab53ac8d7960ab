/* Breaks this process's own connections behind the library's back. */
#include <fcntl.h>
#include <rdma/rdma_user_cm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "harness.h"

/* On tcp the library gives them a timeout, which its own have not. Under `ofi:NAME` it does not see
 * them, so they are not close-on-exec. */
bool is_libfabrics(int fd)
{
    struct timeval timeout = {0};
    getsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, &(socklen_t){sizeof timeout});
    return timeout.tv_usec > 0 || fcntl(fd, F_GETFD) == 0;
}

static int reset_socket(int fd)
{
    struct sockaddr_storage peer = {0};
    return getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.ss_family == AF_INET && is_libfabrics(fd) && shutdown(fd, SHUT_RDWR) == 0;
}

/* Gives the kernel's connection manager a command for each connection id, and returns how often it
 * obeyed. The kernel numbers ids from 0, and obeys only for those that belong to this descriptor.
 */
static int command_each_id(int fd, const void *command, size_t size, uint32_t *id)
{
    struct stat file, manager;
    if (fstat(fd, &file) != 0 || !S_ISCHR(file.st_mode) ||
        stat("/dev/infiniband/rdma_cm", &manager) != 0 || file.st_rdev != manager.st_rdev)
        return 0;
    int count = 0;
    for (*id = 0; *id < 256; ++*id)
        count += write(fd, command, size) > 0;
    return count;
}

/* What rdma_disconnect does. */
static int reset_queue_pairs(int fd)
{
    struct {
        struct rdma_ucm_cmd_hdr header;
        struct rdma_ucm_disconnect body;
    } command = {.header = {RDMA_USER_CM_CMD_DISCONNECT, .in = sizeof command.body}};
    return command_each_id(fd, &command, sizeof command, &command.body.id);
}

int count_connection_ids(void)
{
    struct rdma_ucm_query_route_resp answer;
    struct {
        struct rdma_ucm_cmd_hdr header;
        struct rdma_ucm_query body;
    } command = {{RDMA_USER_CM_CMD_QUERY_ROUTE, sizeof command.body, sizeof answer},
                 {.response = (uintptr_t)&answer}};
    int count = 0;
    for (int fd = STDERR_FILENO + 1; fd < 256; fd++)
        count += command_each_id(fd, &command, sizeof command, &command.body.id);
    return count;
}

int reset_connections(void)
{
    int count = 0;
    for (int fd = STDERR_FILENO + 1; fd < 256; fd++)
        count += strstr(provider, "verbs") ? reset_queue_pairs(fd) : reset_socket(fd);
    return count;
}
