/* A connector reaches one listener (listener.h) at whichever of its addresses works, authenticates
 * it, sends it one request and takes its answer. It never waits. call.h adds the waiting. */
#pragma once

#include <poll.h>

#include "system/net/handshake.h"
#include "system/net/race.h"

/* One attempt of a connector. */
struct ppi_connector_attempt {
    struct ppi_candidate candidate;
    struct ppi_channel channel;
    struct ppi_handshake handshake;
};

/* A message whose body is in the owner's memory. */
struct ppi_message_buffer {
    uint32_t type;
    void *body;
    size_t size;
};

struct ppi_connector_config {
    const struct ppi_race_policy *policy;
    /* With credentials, the request goes to only one address at a time, after the handshake.
     * With NULL, the request must carry a proof of its own, and goes to every address that
     * connects.
     */
    const struct ppi_credentials *credentials;
    /* The answer must have exactly the given type and size. */
    struct ppi_message_buffer request, answer;

    /* The rest is optional. Each hook returns 0, or an errno that fails the attempt. */
    int (*before_request)(void *user, const struct ppi_connector_attempt *attempt, void *request);
    int (*check_answer)(void *user);
    void *user;
    uint64_t keepalive;            /* The interval of TCP keepalive probes, once connected. */
    struct ppi_epoll_target epoll; /* For an owner that does not use ppi_connector_watch. */
};

struct ppi_connector {
    struct ppi_race race;
    struct ppi_connector_config config;
    struct ppi_credentials credentials;
    char request[512]; /* A copy of the body, which `before_request` may change. */
    /* The attempt that awaits the answer after its handshake, or NULL. */
    struct ppi_connector_attempt *requester;
    char refusal[256]; /* The last reason that a listener gave for a refusal, or empty. */
    size_t count, capacity;
    struct ppi_connector_attempt attempts[];
};

/* Makes a connector with room for `capacity` addresses, and copies the credentials and the request.
 * Returns NULL if memory has run out. */
struct ppi_connector *ppi_connector_new(const struct ppi_connector_config *config, size_t capacity,
                                        uint64_t now);
/* Accepts NULL. */
void ppi_connector_free(struct ppi_connector *connector);
/* Ignores an address that the connector already has, or has no room for. */
void ppi_connector_add(struct ppi_connector *connector, union ppi_endpoint to, bool is_decisive);

/* With PPI_RACE_WON, the answer is in its buffer, `channel` has the connection, and the connector
 * must be freed. */
enum ppi_race_state ppi_connector_advance(struct ppi_connector *connector, uint64_t now,
                                          struct ppi_channel *channel);
/* Appends at most `capacity` descriptors to poll at `fds[*count]`. Returns the time by which
 * ppi_connector_advance must be called even if none of them is ready. */
uint64_t ppi_connector_watch(const struct ppi_connector *connector, struct pollfd *fds,
                             size_t *count);
