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

struct ppi_link_auth ppi_greeting_make(struct ppi_rail_auth *auth, const struct ppi_hello *hello,
                                       const void *address, size_t address_size)
{
    struct ppi_link_auth link = {.greeting = {.hello = *hello, .counter = ++auth->last_counter}};
    const struct ppi_transcript transcript =
        transcript_of(&auth->token, &link.greeting, address, address_size);
    link.greeting.proof = ppi_prove(&auth->token, PPI_CONNECTOR, &transcript);
    link.answer = ppi_prove(&auth->token, PPI_LISTENER, &transcript);
    return link;
}

int ppi_greeting_check(struct ppi_rail_auth *auth, const struct ppi_rail *rail,
                       struct ppi_link_auth *link)
{
    const struct ppi_greeting *greeting = &link->greeting;
    const struct ppi_transcript transcript =
        transcript_of(&auth->token, greeting, rail->address, rail->address_size);
    /* A rail may have the address that a rail of a rank which has ended used to have. */
    if (greeting->hello.target != auth->rank || greeting->hello.lane != auth->lane ||
        !ppi_proof_equal(greeting->proof, ppi_prove(&auth->token, PPI_CONNECTOR, &transcript)))
        return EPROTO;
    /* The greetings of a rank's routes may overtake each other, but a route makes one link at a
     * time. So each route counts as a sender. */
    const uint64_t sender = (uint64_t)greeting->hello.route << 32 | greeting->hello.source;
    if (!ppi_replay_filter_accept(&auth->filter, sender, greeting->counter))
        return EAGAIN;
    link->answer = ppi_prove(&auth->token, PPI_LISTENER, &transcript);
    return 0;
}
