/* Proves the key to a listener, and has it prove the same. */
#include "bootstrap/handshake.h"

#include <errno.h>

#include "system/random.h"

pp_status ppi_handshake_begin(struct ppi_handshake *handshake, struct ppi_channel *channel,
                              const struct ppi_pass *pass)
{
    struct ppi_boot_hello hello = {.version = PPI_WIRE_VERSION, .label = pass->label};
    pp_status status = ppi_random(&hello.nonce, sizeof hello.nonce);
    *handshake = (struct ppi_handshake){.stage = PPI_SAID_HELLO, .nonces = {hello.nonce}};
    if (status == PP_OK && !ppi_channel_say(channel, PPI_BOOT_HELLO, &hello, sizeof hello))
        handshake->error = errno;
    return status;
}

pp_status ppi_handshake_take(struct ppi_handshake *handshake, struct ppi_channel *channel,
                             const struct ppi_pass *pass, const struct ppi_message *message)
{
    struct ppi_nonce *nonces = handshake->nonces;
    struct ppi_boot_welcome welcome;
    struct ppi_key proof;
    pp_status status = PP_OK;
    if (handshake->stage == PPI_SAID_HELLO &&
        ppi_message_is(message, PPI_BOOT_CHALLENGE, &nonces[1], sizeof *nonces)) {
        handshake->stage = PPI_PROVED;
        status = ppi_sign(&pass->key, "caller", nonces, sizeof handshake->nonces, &proof);
        if (status == PP_OK && !ppi_channel_say(channel, PPI_BOOT_PROOF, &proof, sizeof proof))
            handshake->error = errno;
    } else if (handshake->stage == PPI_PROVED &&
               ppi_message_is(message, PPI_BOOT_WELCOME, &welcome, sizeof welcome)) {
        status = ppi_sign(&pass->key, "listener", nonces, sizeof handshake->nonces, &proof);
        handshake->loopback_only = welcome.loopback_only;
        if (status == PP_OK && ppi_key_equal(&proof, &welcome.proof))
            handshake->stage = PPI_WELCOMED;
        else
            handshake->error = EPROTO;
    } else {
        /* This includes our own hello: TCP can connect a socket to itself. */
        handshake->error = EPROTO;
    }
    return status;
}
