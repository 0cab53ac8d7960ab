/* What an `ofi:NAME` rail sends, on the fabric and on its control sockets. */
#pragma once

#include "base/settings/provider_list.h"
#include "providers/common/greeting.h"
#include "providers/ofi/common/address.h"
#include "system/locality.h"

/* What the ranks exchange at start-up. The endpoint's own name is not here, because it changes when
 * the endpoint is opened again. */
struct ppi_rdm_address {
    char provider[PPI_OFI_NAME_SIZE];
    struct ppi_locality locality;
    uint64_t process;
    struct ppi_tcp_address listener;
};
static_assert(offsetof(struct ppi_rdm_address, listener) == 88, "wire format");

static inline size_t ppi_rdm_address_size(const struct ppi_rdm_address *address)
{
    return offsetof(struct ppi_rdm_address, listener) + ppi_tcp_address_size(&address->listener);
}

/* What each end of a control socket tells the other about its libfabric endpoint. */
struct ppi_rdm_endpoint_info {
    uint64_t needs_wake_up; /* A message on the fabric does not wake this rank. */
    char name[128];         /* From fi_getname, followed by at least one zero. */
};

struct ppi_rdm_request {
    struct ppi_greeting greeting;
    struct ppi_rdm_endpoint_info endpoint;
};
static_assert(sizeof(struct ppi_rdm_request) == 176, "wire format");

struct ppi_rdm_answer {
    struct ppi_proof proof;
    struct ppi_rdm_endpoint_info endpoint;
};
static_assert(sizeof(struct ppi_rdm_answer) == 152, "wire format");

/* The messages on a control socket. After the request and the answer, each is a note whose body is
 * a uint32_t: the number of messages that the note's sender has sent on the fabric. */
enum ppi_rdm_control_type {
    PPI_RDM_REQUEST = PPI_GREETING_MESSAGE,
    PPI_RDM_ANSWER,
    PPI_RDM_WAKE_UP, /* A message is on its way. */
    PPI_RDM_MARK,    /* Check that you have received that many messages. */
    PPI_RDM_ASK,     /* Some of your messages have not arrived. Send a probe, and mark again. */
};

enum ppi_rdm_message_kind {
    PPI_RDM_PROBE,  /* Has no body. A link's first message in each direction is a probe. */
    PPI_RDM_FRAME,  /* A frame follows. */
    PPI_RDM_LANDED, /* The 64-bit tag of a write follows. */
};

/* Begins each message on the fabric. An endpoint accepts messages from anyone, and may complete
 * them in any order. */
struct ppi_rdm_envelope {
    uint64_t cookie; /* Identifies the link. Only its ends can compute it. */
    uint32_t kind;
    uint32_t sequence;
};
static_assert(sizeof(struct ppi_rdm_envelope) == 16, "wire format");
