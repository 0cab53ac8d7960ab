/* Runs a race of TCP sockets, and takes each attempt through the handshake to the answer. */
#include "system/net/connector.h"

#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>

#include "system/deadline.h"
#include "system/net/socket.h"

static int start(struct ppi_race *race, struct ppi_candidate *candidate)
{
    const struct ppi_connector *connector = PPI_OWNER(race, struct ppi_connector, race);
    struct ppi_connector_attempt *attempt =
        PPI_OWNER(candidate, struct ppi_connector_attempt, candidate);
    const int fd = ppi_connect(&candidate->to);
    if (fd < 0)
        return errno;
    attempt->channel = ppi_channel_open(fd);
    return ppi_channel_watch(&attempt->channel, connector->config.epoll, EPOLLOUT);
}

static void stop(struct ppi_candidate *candidate)
{
    ppi_channel_close(&PPI_OWNER(candidate, struct ppi_connector_attempt, candidate)->channel);
}

struct ppi_connector *ppi_connector_new(const struct ppi_connector_config *config, size_t capacity,
                                        uint64_t now)
{
    static const struct ppi_race_ops ops = {start, stop};
    struct ppi_connector *connector =
        calloc(1, sizeof *connector + capacity * sizeof *connector->attempts);
    if (!connector)
        return NULL;
    ppi_race_init(&connector->race, &ops, config->policy, now);
    connector->config = *config;
    connector->capacity = capacity;
    assert(config->request.size <= sizeof connector->request);
    connector->config.request.body =
        memcpy(connector->request, config->request.body, config->request.size);
    if (config->credentials) {
        connector->credentials = *config->credentials;
        connector->config.credentials = &connector->credentials;
    }
    return connector;
}

void ppi_connector_free(struct ppi_connector *connector)
{
    if (!connector)
        return;
    ppi_race_end(&connector->race, NULL);
    explicit_bzero(&connector->credentials, sizeof connector->credentials);
    free(connector);
}

void ppi_connector_add(struct ppi_connector *connector, union ppi_endpoint to, bool is_decisive)
{
    for (size_t i = 0; i < connector->count; i++)
        if (ppi_endpoint_equal(&connector->attempts[i].candidate.to, &to))
            return;
    if (connector->count == connector->capacity)
        return;
    struct ppi_connector_attempt *attempt = &connector->attempts[connector->count++];
    ppi_race_add(&connector->race, &attempt->candidate, to);
    attempt->candidate.is_decisive = is_decisive;
    attempt->channel = PPI_NO_CHANNEL;
}

static void fail(struct ppi_connector *connector, struct ppi_connector_attempt *attempt, int error,
                 uint64_t now)
{
    ppi_race_fail(&connector->race, &attempt->candidate, error, now);
    if (connector->requester != attempt)
        return;
    connector->requester = NULL;
    /* A listener that has proved the key is the right one, so its refusal is final. */
    if (error == EKEYREJECTED)
        ppi_race_end(&connector->race, NULL);
}

static int send_request(const struct ppi_connector_config *config,
                        struct ppi_connector_attempt *attempt)
{
    const struct ppi_message_buffer *request = &config->request;
    const int error =
        config->before_request ? config->before_request(config->user, attempt, request->body) : 0;
    if (error)
        return error;
    return ppi_channel_send_now(&attempt->channel, request->type, request->body, request->size)
               ? 0
               : errno;
}

/* For a socket that has turned writable. If its connect has failed, sending gives the error. */
static int send_first_message(const struct ppi_connector_config *config,
                              struct ppi_connector_attempt *attempt)
{
    const int error =
        config->credentials
            ? ppi_handshake_begin(&attempt->handshake, &attempt->channel, config->credentials)
            : send_request(config, attempt);
    if (error)
        return error;
    if (config->keepalive)
        ppi_channel_keep_alive(&attempt->channel, config->keepalive, 2 * config->keepalive);
    return ppi_channel_watch(&attempt->channel, config->epoll, EPOLLIN);
}

static bool awaits_answer(const struct ppi_connector *connector,
                          const struct ppi_connector_attempt *attempt)
{
    return !connector->config.credentials || connector->requester == attempt;
}

static int take_message(struct ppi_connector *connector, struct ppi_connector_attempt *attempt,
                        struct ppi_message *message)
{
    const struct ppi_connector_config *config = &connector->config;
    if (message->type == PPI_NET_REFUSAL) {
        snprintf(connector->refusal, sizeof connector->refusal, "%s", ppi_message_text(message));
        return EKEYREJECTED;
    }
    if (message->type == PPI_NET_NO_FILES || message->type == PPI_NET_DECLINED)
        return message->type == PPI_NET_NO_FILES ? EREMOTEIO : EAGAIN;
    if (!awaits_answer(connector, attempt))
        return ppi_handshake_step(&attempt->handshake, &attempt->channel, config->credentials,
                                  message);
    if (!ppi_message_is(message, config->answer.type, config->answer.body, config->answer.size))
        return EPROTO;
    return config->check_answer ? config->check_answer(config->user) : 0;
}

/* Returns whether the attempt has received the answer. */
static bool advance_attempt(struct ppi_connector *connector, struct ppi_connector_attempt *attempt,
                            uint64_t now)
{
    struct ppi_candidate *candidate = &attempt->candidate;
    int error = 0;
    bool is_answered = false;
    if (candidate->state == PPI_CANDIDATE_CONNECTING &&
        ppi_is_ready(attempt->channel.fd, POLLOUT)) {
        error = send_first_message(&connector->config, attempt);
        if (!error)
            ppi_race_connected(&connector->race, candidate, now);
    } else if (candidate->state == PPI_CANDIDATE_CONNECTED) {
        struct ppi_message message;
        const enum ppi_read_result result =
            ppi_channel_read(&attempt->channel, PPI_SMALL_MESSAGE, &message);
        error = result == PPI_READ_END ? errno : 0;
        if (result == PPI_READ_MESSAGE) {
            error = take_message(connector, attempt, &message);
            is_answered = !error && awaits_answer(connector, attempt);
            ppi_message_free(&message);
        }
    }
    if (error)
        fail(connector, attempt, error, now);
    return is_answered;
}

/* A second request at another address would make the listener act twice. */
static void request_at_one_address(struct ppi_connector *connector, uint64_t now)
{
    PPI_EACH (struct ppi_connector_attempt, attempt, &connector->race.candidates) {
        if (connector->requester || attempt->candidate.state != PPI_CANDIDATE_CONNECTED ||
            attempt->handshake.state != PPI_HANDSHAKE_DONE)
            continue;
        connector->requester = attempt;
        const int error = send_request(&connector->config, attempt);
        if (error)
            fail(connector, attempt, error, now);
    }
}

enum ppi_race_state ppi_connector_advance(struct ppi_connector *connector, uint64_t now,
                                          struct ppi_channel *channel)
{
    /* The sockets come first, so that an attempt does not time out because this thread was late. */
    PPI_EACH (struct ppi_connector_attempt, attempt, &connector->race.candidates)
        if (advance_attempt(connector, attempt, now)) {
            *channel = ppi_channel_take(&attempt->channel);
            ppi_race_end(&connector->race, &attempt->candidate);
            return PPI_RACE_WON;
        }
    request_at_one_address(connector, now);
    ppi_race_advance(&connector->race, now);
    return ppi_race_state(&connector->race, now);
}

uint64_t ppi_connector_watch(const struct ppi_connector *connector, struct pollfd *fds,
                             size_t *count)
{
    PPI_EACH (const struct ppi_connector_attempt, attempt, &connector->race.candidates) {
        const bool is_connected = attempt->candidate.state == PPI_CANDIDATE_CONNECTED;
        if (attempt->channel.fd >= 0)
            fds[(*count)++] = (struct pollfd){.fd = attempt->channel.fd,
                                              .events = is_connected ? POLLIN : POLLOUT};
    }
    return ppi_race_due(&connector->race);
}
