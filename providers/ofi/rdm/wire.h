/* What an `ofi:NAME` rail sends, on the fabric and on its side sockets. */
#ifndef PPI_RDM_WIRE_H
#define PPI_RDM_WIRE_H

#include "base/settings/provider_list.h"
#include "providers/common/proof.h"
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

enum ppi_rdm_verdict { PPI_RDM_WELCOME, PPI_RDM_NOT_NOW, PPI_RDM_WRONG_PLACE, PPI_RDM_NO_FILES };

/* The first thing on a side socket, from the caller and then from the answerer. */
struct ppi_rdm_badge {
    struct ppi_request request;
    uint32_t verdict;
    uint32_t needs_ringing; /* A message does not wake this rank. */
    char name[128];         /* From fi_getname, and then at least one zero. */
};
static_assert(sizeof(struct ppi_rdm_badge) == 168, "wire format");

enum ppi_rdm_note_kind {
    PPI_RDM_RING, /* Wake up: a message is on its way. */
    PPI_RDM_MARK, /* I have sent the messages before `sequence`. */
    PPI_RDM_ASK,  /* Some have not come. Send a probe, and mark again. */
};

/* All that follows the badges. */
struct ppi_rdm_note {
    uint32_t kind, sequence;
};
static_assert(sizeof(struct ppi_rdm_note) == 8, "wire format");

enum ppi_rdm_message_kind {
    PPI_RDM_PROBE,  /* Empty. A link's first message in each direction is one. */
    PPI_RDM_FRAME,  /* A frame follows. */
    PPI_RDM_LANDED, /* The 64-bit tag of a write follows. */
};

/* Begins each message on the fabric. An endpoint takes messages from anyone, and may complete them
 * in any order. */
struct ppi_rdm_envelope {
    uint64_t cookie;          /* Of the link. Only the job's ranks can work it out. */
    uint32_t source_and_kind; /* The kind is above the PPI_RANK_BITS of the source. */
    uint32_t sequence;
};
static_assert(sizeof(struct ppi_rdm_envelope) == 16, "wire format");

#endif
