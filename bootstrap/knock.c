/* Connects again and again, since the kernel's own retries grow too far apart to notice the end of
 * an outage in time. */
#include "bootstrap/knock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "bootstrap/deadline.h"
#include "system/net.h"

#define CONNECT_TIME (500 * PPI_MILLISECOND)
#define LONGEST_PAUSE (100 * PPI_MILLISECOND)
/* A firewall may refuse in a rank's name, so its other addresses get this long to disagree. */
#define SECOND_OPINION (100 * PPI_MILLISECOND)

static void add_address(struct ppi_knock *knock, struct ppi_ip ip, uint16_t port, bool is_credible)
{
    knock->addresses[knock->count++] = (struct ppi_knock_address){
        .to = ppi_endpoint_make(ip, port), .is_credible = is_credible, .channel = PPI_NO_CHANNEL};
}

static bool add_remote_addresses(struct ppi_knock *knock, const struct ppi_boot_contact *listing)
{
    struct ppi_interfaces ours;
    if (ppi_interfaces_list(&ours) != PP_OK)
        return false;
    for (size_t i = 0; i < listing->address_count; i++) {
        bool is_credible = i == 0;
        for (size_t j = 0; j < ours.count; j++)
            is_credible |= !ppi_is_container_bridge(ours.list[j].name) &&
                           ppi_subnet_has(&ours.list[j], listing->addresses[i]);
        /* Every host may have the same docker0. */
        if (!ppi_interfaces_have(&ours, listing->addresses[i]))
            add_address(knock, listing->addresses[i], listing->port, is_credible);
    }
    ppi_interfaces_free(&ours);
    return true;
}

struct ppi_knock *ppi_knock_begin(const struct ppi_boot_contact *listing,
                                  const struct ppi_pass *pass, struct ppi_boot_attach caller,
                                  uint64_t keepalive, uint64_t now)
{
    struct ppi_knock *knock = malloc(sizeof *knock);
    if (!knock)
        return NULL;
    *knock = (struct ppi_knock){*pass, caller, keepalive, now, now, PPI_NEVER, .count = 0};
    if (keepalive && !add_remote_addresses(knock, listing)) {
        ppi_knock_end(knock);
        return NULL;
    }
    const struct ppi_ip first = listing->addresses[0];
    if (knock->count == 0)
        add_address(knock, ppi_ip_is_loopback(first) ? first : ppi_ip_loopback(), listing->port,
                    true);
    return knock;
}

void ppi_knock_end(struct ppi_knock *knock)
{
    if (!knock)
        return;
    for (size_t i = 0; i < knock->count; i++)
        ppi_channel_close(&knock->addresses[i].channel);
    explicit_bzero(&knock->pass, sizeof knock->pass);
    free(knock);
}

static void hang_up(struct ppi_knock *knock, struct ppi_knock_address *address, int error,
                    uint64_t now)
{
    ppi_channel_close(&address->channel);
    address->stage = error == ECONNREFUSED || error == EPROTO ? PPI_CLOSED : PPI_RESTING;
    address->due = now + ppi_min(PPI_MILLISECOND + (now - knock->began) / 4, LONGEST_PAUSE);
    if (address->stage == PPI_CLOSED && address->is_credible)
        knock->refused_at = ppi_min(knock->refused_at, now);
}

static void connect_to(struct ppi_knock *knock, struct ppi_knock_address *address, uint64_t now)
{
    int fd = ppi_socket(address->to.any.sa_family, SOCK_STREAM);
    if (fd < 0) {
        /* What this process lacks is not held against the rank. */
        if (errno != EAFNOSUPPORT)
            knock->last_contact = now;
        hang_up(knock, address, errno, now);
        return;
    }
    address->channel = ppi_channel_open(fd);
    address->stage = PPI_CONNECTING;
    address->due = now + CONNECT_TIME;
    const int error = ppi_connect(fd, &address->to);
    if (error)
        hang_up(knock, address, error, now);
}

static void greet(struct ppi_knock *knock, struct ppi_knock_address *address, uint64_t now)
{
    struct pollfd connected = {.fd = address->channel.fd, .events = POLLOUT};
    ppi_poll_until(&connected, 1, 0);
    if (!connected.revents) {
        if (now >= address->due)
            hang_up(knock, address, ETIMEDOUT, now);
        return;
    }
    address->stage = PPI_GREETING;
    if (ppi_handshake_begin(&address->handshake, &address->channel, &knock->pass) != PP_OK ||
        address->handshake.error) {
        hang_up(knock, address, address->handshake.error, now);
    } else if (knock->keepalive) {
        ppi_channel_keep_alive(&address->channel, knock->keepalive, 2 * knock->keepalive);
    }
}

/* Returns whether the rank has accepted the lifeline. */
static bool hear(struct ppi_knock *knock, struct ppi_knock_address *address, uint64_t now)
{
    struct ppi_handshake *handshake = &address->handshake;
    struct ppi_message message;
    enum ppi_reading reading = ppi_channel_read(&address->channel, PPI_SMALL_MESSAGE, &message);
    if (reading == PPI_READ_END)
        hang_up(knock, address, errno, now);
    if (reading != PPI_READ_MESSAGE)
        return false;

    const bool is_accepted = address->stage == PPI_JOINING && message.type == PPI_BOOT_ATTACHED;
    if (!is_accepted &&
        (ppi_handshake_take(handshake, &address->channel, &knock->pass, &message) != PP_OK))
        hang_up(knock, address, ENOMEM, now);
    else if (handshake->error)
        hang_up(knock, address, handshake->error, now);
    ppi_message_free(&message);
    return is_accepted;
}

/* At one address alone, or the rank would replace one lifeline with the other. */
static void ask_to_join(struct ppi_knock *knock, struct ppi_knock_address *address, uint64_t now)
{
    if (ppi_knock_has_asked(knock))
        hang_up(knock, address, EALREADY, now);
    else if (ppi_channel_say(&address->channel, PPI_BOOT_JOIN, &knock->caller,
                             sizeof knock->caller))
        address->stage = PPI_JOINING;
    else
        hang_up(knock, address, errno, now);
}

static bool is_connected(const struct ppi_knock_address *address)
{
    return address->stage == PPI_GREETING || address->stage == PPI_JOINING;
}

enum ppi_knock_answer ppi_knock_advance(struct ppi_knock *knock, uint64_t now,
                                        struct ppi_channel *channel)
{
    bool any_connected = false, all_closed = true;
    for (size_t i = 0; i < knock->count; i++) {
        struct ppi_knock_address *address = &knock->addresses[i];
        if (address->stage == PPI_RESTING && now >= address->due)
            connect_to(knock, address, now);
        if (address->stage == PPI_CONNECTING)
            greet(knock, address, now);
        if (is_connected(address))
            knock->last_contact = now;
        if (is_connected(address) && hear(knock, address, now)) {
            *channel = ppi_channel_take(&address->channel);
            return PPI_ANSWERED;
        }
        if (address->stage == PPI_GREETING && address->handshake.stage == PPI_WELCOMED)
            ask_to_join(knock, address, now);
        any_connected |= is_connected(address);
        all_closed &= address->stage == PPI_CLOSED;
    }
    if (any_connected) {
        if (knock->refused_at != PPI_NEVER)
            knock->refused_at = now;
        return PPI_UNANSWERED;
    }
    const bool is_refused =
        knock->refused_at != PPI_NEVER && now >= knock->refused_at + SECOND_OPINION;
    return all_closed || is_refused ? PPI_NOBODY_THERE : PPI_UNREACHED;
}

uint64_t ppi_knock_watch(const struct ppi_knock *knock, struct pollfd *fds, size_t *count)
{
    uint64_t wake = knock->refused_at == PPI_NEVER ? PPI_NEVER : knock->refused_at + SECOND_OPINION;
    for (size_t i = 0; i < knock->count; i++) {
        const struct ppi_knock_address *address = &knock->addresses[i];
        if (address->channel.fd >= 0)
            fds[(*count)++] = (struct pollfd){.fd = address->channel.fd,
                                              .events = is_connected(address) ? POLLIN : POLLOUT};
        if (address->stage == PPI_RESTING || address->stage == PPI_CONNECTING)
            wake = ppi_min(wake, address->due);
    }
    return wake;
}

bool ppi_knock_has_asked(const struct ppi_knock *knock)
{
    for (size_t i = 0; i < knock->count; i++)
        if (knock->addresses[i].stage == PPI_JOINING)
            return true;
    return false;
}
