/* What ranks say to each other over start-up's own TCP connections. All of it is little-endian. */
#ifndef PPI_BOOTSTRAP_MESSAGES_H
#define PPI_BOOTSTRAP_MESSAGES_H

#include <assert.h>

#include "core/interfaces/wire.h"
#include "system/interfaces.h"
#include "system/net/auth.h"
#include "system/net/channel.h"

enum ppi_message_type {
    /* After the handshake, a connection carries one request and its answer. */
    PPI_BOOT_ARRIVAL = PPI_FIRST_USER_MESSAGE,
    PPI_BOOT_PLACE,
    PPI_BOOT_ATTACH,   /* A struct ppi_boot_attach. */
    PPI_BOOT_ATTACHED, /* Empty. */
    PPI_BOOT_ABORT,    /* Answered in kind. Also sent on lifelines. */
    /* On lifelines. */
    PPI_BOOT_GATHER,   /* Up: a uint32_t rank and its record, for each rank of a subtree. */
    PPI_BOOT_TABLE,    /* Down: every record, in rank order. */
    PPI_BOOT_FAILURE,  /* Why start-up cannot go on, as text. */
    PPI_BOOT_ALL_TOLD, /* Empty: every rank on the sender's side has heard the abort. */
    /* Once the addresses are exchanged. */
    PPI_BOOT_JOIN,  /* A request for a lifeline: a struct ppi_boot_attach. Answered by ATTACHED. */
    PPI_BOOT_NEWS,  /* A struct ppi_boot_news for each of some lost ranks. */
    PPI_BOOT_HEARD, /* Empty: answers NEWS. */
    PPI_BOOT_DONE,  /* Up: the sender's side has closed. A uint32_t, the losses that it knows of. */
    PPI_BOOT_OVER,  /* Empty: every rank has closed, or is lost. */
    /* The two ends cannot both stay in the job. A uint32_t, the sender's blame. */
    PPI_BOOT_DISPUTE,
};

enum { PPI_CONTACT_ADDRESSES = 11 };

/* Where a rank listens. The atlas has every rank's. */
struct ppi_boot_contact {
    uint32_t rank;
    uint32_t place; /* In the tree. */
    uint16_t port;
    uint16_t address_count;
    char host[68]; /* For error messages alone. */
    struct ppi_ip addresses[PPI_CONTACT_ADDRESSES];
};
static_assert(sizeof(struct ppi_boot_contact) == 256, "wire format");

struct ppi_boot_arrival {
    uint64_t size;
    uint64_t patience; /* How much longer the caller will wait, in nanoseconds. */
    struct ppi_boot_contact listing;
};
static_assert(sizeof(struct ppi_boot_arrival) == 272, "wire format");

struct ppi_boot_place {
    uint32_t place;
    struct ppi_nonce salt; /* With the secret, it gives the job's key. */
    struct ppi_boot_contact parent;
};
static_assert(sizeof(struct ppi_boot_place) == 276, "wire format");

struct ppi_boot_attach {
    uint32_t rank, place;
};
static_assert(sizeof(struct ppi_boot_attach) == 8, "wire format");

enum ppi_fate {
    PPI_ALIVE,
    PPI_DISPUTED, /* Alive, for all that the lifelines know, but in a dispute. Never sent. */
    /* The rest are lost. */
    PPI_ENDED,
    PPI_GAVE_UP,  /* Its pp_start failed. */
    PPI_LEFT,     /* It has closed its port, and another rank still looked for it. */
    PPI_EXPELLED, /* It has lost a dispute. */
    PPI_VANISHED, /* With every rank of its host. */
    PPI_SPLIT,    /* Its host answers again, but was on the other side of a split. */
    PPI_CUT_OFF,  /* From the sender's host, which the others take to have vanished. */
    PPI_SHUNNING, /* It has lost this rank. Never sent. */
};

struct ppi_boot_news {
    uint32_t place;
    uint32_t fate;
};
static_assert(sizeof(struct ppi_boot_news) == 8, "wire format");

struct ppi_boot_abort {
    int32_t exit_code;
    uint32_t from; /* The place of the receiver's neighbour whose side of the tree is seen to. */
};
static_assert(sizeof(struct ppi_boot_abort) == 8, "wire format");

#endif
