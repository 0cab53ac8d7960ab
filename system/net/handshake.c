/* The steps of the challenge-response handshake. */
#include "system/net/handshake.h"

#include <errno.h>
#include <string.h>

#include "system/random.h"

struct hello {
    uint32_t version;
    uint32_t unused;
    uint64_t label;
    struct ppi_nonce nonce;
};
static_assert(sizeof(struct hello) == 32, "wire format");

struct welcome {
    struct ppi_proof proof;
    uint32_t loopback_only;
};
static_assert(sizeof(struct welcome) == 20, "wire format");

static int send_step(struct ppi_channel *channel, uint32_t type, const void *body, size_t size)
{
    return ppi_channel_send_now(channel, type, body, size) ? 0 : errno;
}

static void record_hello(struct ppi_transcript *transcript, const struct hello *hello)
{
    static_assert(offsetof(struct hello, nonce) == sizeof transcript->claim, "all but the nonce");
    memcpy(transcript->claim, hello, sizeof transcript->claim);
    transcript->connector = hello->nonce;
}

int ppi_handshake_begin(struct ppi_handshake *handshake, struct ppi_channel *channel,
                        const struct ppi_credentials *credentials)
{
    struct hello hello = {.version = credentials->version, .label = credentials->label};
    if (ppi_random(&hello.nonce, sizeof hello.nonce) != PP_OK)
        return errno;
    handshake->state = PPI_AWAITING_CHALLENGE;
    record_hello(&handshake->transcript, &hello);
    return send_step(channel, PPI_NET_HELLO, &hello, sizeof hello);
}

static int take_hello(struct ppi_handshake *handshake, struct ppi_channel *channel,
                      const struct ppi_credentials *credentials, const struct ppi_message *message)
{
    struct hello hello;
    if (message->type != PPI_NET_HELLO || message->size < sizeof hello.version)
        return EPROTO;
    memcpy(&handshake->peer_version, message->body, sizeof hello.version);
    if (handshake->peer_version != credentials->version)
        return EPROTONOSUPPORT;
    if (!ppi_message_is(message, PPI_NET_HELLO, &hello, sizeof hello) ||
        hello.label != credentials->label) {
        send_step(channel, PPI_NET_WRONG_LISTENER, NULL, 0);
        return EPROTO;
    }
    struct ppi_nonce *challenge = &handshake->transcript.listener;
    if (ppi_random(challenge, sizeof *challenge) != PP_OK)
        return errno;
    handshake->state = PPI_AWAITING_PROOF;
    record_hello(&handshake->transcript, &hello);
    return send_step(channel, PPI_NET_CHALLENGE, challenge, sizeof *challenge);
}

/* TCP can connect a socket to itself, so the message may even be this end's own HELLO. */
static int take_challenge(struct ppi_handshake *handshake, struct ppi_channel *channel,
                          const struct ppi_key *key, const struct ppi_message *message)
{
    struct ppi_nonce *challenge = &handshake->transcript.listener;
    if (!ppi_message_is(message, PPI_NET_CHALLENGE, challenge, sizeof *challenge))
        return EPROTO;
    const struct ppi_proof proof = ppi_prove(key, PPI_CONNECTOR, &handshake->transcript);
    handshake->state = PPI_AWAITING_WELCOME;
    return send_step(channel, PPI_NET_PROOF, &proof, sizeof proof);
}

static int take_proof(struct ppi_handshake *handshake, struct ppi_channel *channel,
                      const struct ppi_key *key, const struct ppi_message *message)
{
    struct ppi_proof proof;
    if (!ppi_message_is(message, PPI_NET_PROOF, &proof, sizeof proof))
        return EPROTO;
    if (!ppi_proof_equal(proof, ppi_prove(key, PPI_CONNECTOR, &handshake->transcript)))
        return EKEYREJECTED;
    const struct welcome welcome = {ppi_prove(key, PPI_LISTENER, &handshake->transcript),
                                    handshake->loopback_only};
    handshake->state = PPI_HANDSHAKE_DONE;
    return send_step(channel, PPI_NET_WELCOME, &welcome, sizeof welcome);
}

static int take_welcome(struct ppi_handshake *handshake, const struct ppi_key *key,
                        const struct ppi_message *message)
{
    struct welcome welcome;
    if (!ppi_message_is(message, PPI_NET_WELCOME, &welcome, sizeof welcome) ||
        !ppi_proof_equal(welcome.proof, ppi_prove(key, PPI_LISTENER, &handshake->transcript)))
        return EPROTO;
    handshake->loopback_only = welcome.loopback_only;
    handshake->state = PPI_HANDSHAKE_DONE;
    return 0;
}

int ppi_handshake_step(struct ppi_handshake *handshake, struct ppi_channel *channel,
                       const struct ppi_credentials *credentials, const struct ppi_message *message)
{
    switch (handshake->state) {
    case PPI_AWAITING_HELLO:
        return take_hello(handshake, channel, credentials, message);
    case PPI_AWAITING_CHALLENGE:
        return take_challenge(handshake, channel, &credentials->key, message);
    case PPI_AWAITING_PROOF:
        return take_proof(handshake, channel, &credentials->key, message);
    case PPI_AWAITING_WELCOME:
        return take_welcome(handshake, &credentials->key, message);
    default:
        return EPROTO;
    }
}
