/* Makes and checks the proofs of a link's two ends. */
#include "providers/common/greeting.h"

#include <errno.h>

static struct ppi_transcript transcript_of(const struct ppi_key *token,
                                           const struct ppi_greeting *greeting, const void *address,
                                           size_t address_size)
{
    struct ppi_transcript transcript = {0};
    static_assert(sizeof greeting->hello <= sizeof transcript.claim, "the proof covers the hello");
    memcpy(&transcript.listener, ppi_sign(token, "address", address, address_size).bytes,
           sizeof transcript.listener);
    memcpy(&transcript.connector, &greeting->counter, sizeof greeting->counter);
    memcpy(transcript.claim, &greeting->hello, sizeof greeting->hello);
    return transcript;
}

struct ppi_key ppi_greeting_key_for(const struct ppi_key *token, uint32_t number)
{
    return ppi_sign(token, "connected peer", &number, sizeof number);
}

static void derive_secrets(struct ppi_link_auth *link, const struct ppi_key *key,
                           const struct ppi_transcript *transcript)
{
    link->answer = ppi_prove(key, PPI_LISTENER, transcript);
    link->cookie = ppi_sign_word(key, "cookie", &link->greeting, sizeof link->greeting);
}

struct ppi_link_auth ppi_greeting_make(struct ppi_rail_auth *auth, const struct ppi_hello *hello,
                                       const void *key, const void *address, size_t address_size)
{
    static_assert(sizeof(struct ppi_key) == PPI_KEY_SIZE, "one kind of key");
    const struct ppi_key *secret = key ? key : &auth->token;
    struct ppi_link_auth link = {.greeting = {.hello = *hello, .counter = ++auth->last_counter}};
    const struct ppi_transcript transcript =
        transcript_of(secret, &link.greeting, address, address_size);
    link.greeting.proof = ppi_prove(secret, PPI_CONNECTOR, &transcript);
    derive_secrets(&link, secret, &transcript);
    return link;
}

int ppi_greeting_check(struct ppi_rail_auth *auth, const struct ppi_rail *rail,
                       struct ppi_link_auth *link)
{
    const struct ppi_greeting *greeting = &link->greeting;
    const struct ppi_hello *hello = &greeting->hello;
    const struct ppi_key key =
        rail->is_service ? ppi_greeting_key_for(&auth->token, hello->source) : auth->token;
    const struct ppi_transcript transcript =
        transcript_of(&key, greeting, rail->address, rail->address_size);
    /* A rail may have the address that a rail of a rank which has ended used to have. */
    if ((!rail->is_service && hello->target != auth->rank) || hello->lane != auth->lane ||
        !ppi_proof_equal(greeting->proof, ppi_prove(&key, PPI_CONNECTOR, &transcript)))
        return EPROTO;
    /* The greetings of a rank's routes may overtake each other, but a route makes one link at a
     * time. So each route counts as a sender. On a service rail the filter would grow with every
     * peer that ever came, so there it is left to the core to decline an epoch that it has seen. */
    const uint64_t sender = (uint64_t)hello->route << 32 | hello->source;
    if (!rail->is_service && !ppi_replay_filter_accept(&auth->filter, sender, greeting->counter))
        return EAGAIN;
    derive_secrets(link, &key, &transcript);
    return 0;
}
