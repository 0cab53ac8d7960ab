/* The wire format of the address exchange and the lifelines. Every field is little-endian. */
#pragma once

#include <assert.h>

#include "core/interfaces/wire.h"
#include "system/interfaces.h"
#include "system/net/auth.h"
#include "system/net/channel.h"

enum ppi_message_type {
    /* After the handshake, a connection carries one request and its answer. */
    PPI_BOOT_ARRIVAL = PPI_FIRST_USER_MESSAGE, /* To the root: a struct ppi_boot_arrival. */
    PPI_BOOT_POSITION,                         /* Answers ARRIVAL: a struct ppi_boot_position. */
    PPI_BOOT_ATTACH,   /* From a child to its parent, during start-up: a struct ppi_boot_attach. */
    PPI_BOOT_JOIN,     /* Asks for a lifeline in a running job: a struct ppi_boot_attach. */
    PPI_BOOT_ATTACHED, /* Answers ATTACH or JOIN. Empty. The connection is now a lifeline. */
    PPI_BOOT_ABORT,    /* A struct ppi_boot_abort. It is its own answer, also on lifelines. */
    /* On lifelines. */
    PPI_BOOT_GATHER,     /* To the parent: a uint32_t rank and its record, for a whole subtree. */
    PPI_BOOT_TABLE,      /* To a child: every rank's record, in rank order. */
    PPI_BOOT_FAILURE,    /* Why start-up cannot go on, as text. */
    PPI_BOOT_ABORT_DONE, /* Every rank on the sender's side of the edge has the abort. Empty. */
    /* On lifelines, between failure detectors. */
    PPI_BOOT_LOSSES,     /* One or more struct ppi_loss_notice. */
    PPI_BOOT_LOSSES_ACK, /* Answers LOSSES. Empty. */
    PPI_BOOT_DISPUTE,    /* One of the two ranks has to leave. A uint32_t: the sender's blame. */
    /* To the parent: the sender's subtree has closed. A uint32_t: the sender's epoch. */
    PPI_BOOT_SUBTREE_CLOSED,
    PPI_BOOT_JOB_CLOSED, /* Every rank has closed its port or is lost. Empty. */
};

enum { PPI_CONTACT_ADDRESSES = 11 };

/* Where a rank is, as the root sees from the rank's connection. */
enum ppi_location {
    PPI_ON_OTHER_HOST,
    PPI_ON_ROOTS_HOST,
    PPI_BEHIND_NAT, /* Its connection came from an address that is not its own. */
};

/* Where a rank listens for lifelines. */
struct ppi_boot_contact {
    uint32_t rank;
    uint32_t position; /* In the tree. */
    uint16_t port;
    uint8_t address_count;
    uint8_t location; /* An enum ppi_location. */
    uint32_t host_id; /* A hash of the kernel, the network namespace and the host name. */
    char host[64];    /* Used only in error messages. */
    struct ppi_ip addresses[PPI_CONTACT_ADDRESSES];
};
static_assert(sizeof(struct ppi_boot_contact) == 256, "wire format");

struct ppi_boot_arrival {
    uint64_t size;      /* Of the job, as the sender has it. */
    uint64_t time_left; /* How much longer the sender will wait, in nanoseconds. */
    struct ppi_boot_contact contact;
};
static_assert(sizeof(struct ppi_boot_arrival) == 272, "wire format");

struct ppi_boot_position {
    uint32_t position;
    uint32_t location;     /* The arriving rank's enum ppi_location. */
    struct ppi_nonce salt; /* The job's key is derived from the secret and the salt. */
    struct ppi_boot_contact parent;
};
static_assert(sizeof(struct ppi_boot_position) == 280, "wire format");

struct ppi_boot_attach {
    uint32_t rank, position;
};
static_assert(sizeof(struct ppi_boot_attach) == 8, "wire format");

enum ppi_loss_cause {
    PPI_NOT_LOST,
    PPI_LOSS_EXITED,       /* The rank's process has ended. */
    PPI_LOSS_START_FAILED, /* The rank's pp_start failed. */
    PPI_LOSS_CLOSED,       /* The rank closed its port, and another rank still tried to reach it. */
    PPI_LOSS_EXPELLED,     /* The rank lost a dispute. */
    PPI_LOSS_LEFT,         /* The rank called pp_leave. */
    PPI_LOSS_DISCONNECTED, /* Another rank called pp_disconnect on it. */
    PPI_LOSS_HOST_DOWN,    /* The rank's host did not answer for peer_timeout. */
    PPI_LOSS_PARTITIONED,  /* The rank's host answers again, but was across a network partition. */
    /* With the last two causes, the rank that records the loss is the one that the job has lost. */
    PPI_LOSS_WE_ARE_ISOLATED, /* The recording rank's host could reach no other host. */
    PPI_LOSS_WE_ARE_EXCLUDED, /* The other ranks have declared the recording rank lost. Not sent. */
};

struct ppi_loss_notice {
    uint32_t rank;
    uint32_t cause;
};
static_assert(sizeof(struct ppi_loss_notice) == 8, "wire format");

struct ppi_boot_abort {
    int32_t exit_code;
    /* The position of one neighbour of the receiver. The receiver need not forward the abort to
     * that neighbour's side of the tree. */
    uint32_t from;
};
static_assert(sizeof(struct ppi_boot_abort) == 8, "wire format");
