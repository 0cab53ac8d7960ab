/* Listens, accepts and connects. */
#include "sockets.h"

#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A script starts the server in the background, and the client on the next line. */
enum { CALLS = 40, MILLISECONDS_BETWEEN_CALLS = 50, CONNECT_SECONDS = 10 };

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

/* With no host, the addresses to listen on. */
static struct addrinfo *resolve(const struct command *command)
{
    const struct addrinfo hints = {
        .ai_flags = AI_PASSIVE | AI_NUMERICSERV,
        .ai_family = command->is_given['6'] ? AF_INET6
                     : command->host        ? AF_UNSPEC
                                            : AF_INET,
        .ai_socktype = SOCK_STREAM,
    };
    char port[32];
    snprintf(port, sizeof port, "%" PRIu64, command->port);
    struct addrinfo *found;
    const int error = getaddrinfo(command->host, port, &hints, &found);
    if (error)
        keep_reason("cannot find the %saddress of '%.255s': %s",
                    command->is_given['6'] ? "IPv6 " : "",
                    command->host ? command->host : "this host", gai_strerror(error));
    return error ? NULL : found;
}

/* Returns -1, and keeps errno. */
static int discard(int fd)
{
    const int error = errno;
    if (fd >= 0)
        close(fd);
    errno = error;
    return -1;
}

/* ---- The client ---- */

static int connect_to_any(const struct addrinfo *addresses)
{
    const struct timeval limit = {.tv_sec = CONNECT_SECONDS};
    for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
        const int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0 &&
            connect(fd, address->ai_addr, address->ai_addrlen) == 0)
            return fd;
        discard(fd);
    }
    return -1;
}

bool call_server(const struct command *command, struct channel *channel)
{
    struct addrinfo *addresses = resolve(command);
    if (!addresses)
        return false;
    int fd, calls = 1;
    while ((fd = connect_to_any(addresses)) < 0 && errno == ECONNREFUSED && calls++ < CALLS)
        poll(NULL, 0, MILLISECONDS_BETWEEN_CALLS);
    const int error = errno == EINPROGRESS ? ETIMEDOUT : errno;
    freeaddrinfo(addresses);
    if (fd < 0)
        return refuse("cannot connect to %.255s, port %" PRIu64 ": %s; start `ppperf` there first",
                      command->host, command->port, strerror(error));
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    *channel = (struct channel){.fd = fd, .other = "server"};
    if (channel_greet(channel))
        return true;
    close(fd);
    return false;
}

/* ---- The server ---- */

static int listen_on(const struct addrinfo *address)
{
    const int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    const bool listens =
        bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, 16) == 0;
    return listens ? fd : discard(fd);
}

struct endpoint {
    char host[NI_MAXHOST], port[NI_MAXSERV];
};

static struct endpoint endpoint_of(int fd, bool is_far_end)
{
    struct endpoint endpoint = {"?", "?"};
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    struct sockaddr *any = (struct sockaddr *)&address;
    if ((is_far_end ? getpeername(fd, any, &size) : getsockname(fd, any, &size)) == 0)
        getnameinfo(any, size, endpoint.host, sizeof endpoint.host, endpoint.port,
                    sizeof endpoint.port, NI_NUMERICHOST | NI_NUMERICSERV);
    return endpoint;
}

static bool accept_client(int listener, bool is_quiet, struct channel *channel)
{
    for (;;) {
        const int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (fd < 0 && (errno == EINTR || errno == ECONNABORTED))
            continue;
        if (fd < 0)
            return refuse("cannot accept a connection: %s", strerror(errno));
        const struct endpoint caller = endpoint_of(fd, true);
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
        *channel = (struct channel){.fd = fd, .other = "client", .awaits_greeting = true};
        if (channel_greet(channel)) {
            printf("Accepted connection from %s:%s\n", caller.host, caller.port);
            return true;
        }
        if (!is_quiet)
            note("turned %s away: %s", caller.host, refusal());
        close(fd);
    }
}

bool await_client(const struct command *command, struct channel *channel)
{
    struct addrinfo *address = resolve(command);
    if (!address)
        return false;
    const int listener = listen_on(address), error = errno;
    freeaddrinfo(address);
    if (listener < 0)
        return refuse("cannot listen on port %" PRIu64 ": %s; choose another with -p",
                      command->port, strerror(error));
    if (command->port == 0)
        printf("Listening on port %s\n", endpoint_of(listener, false).port);
    puts("Waiting for connection...");
    fflush(stdout);
    const bool is_accepted = accept_client(listener, command->options.is_quiet, channel);
    fflush(stdout);
    close(listener);
    return is_accepted;
}
