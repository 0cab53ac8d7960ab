/* Happy Eyeballs (RFC 8305): connection attempts to a host's addresses overlap, and the first that
 * succeeds wins. An address that swallows packets then costs a moment and not a timeout.
 *
 * A race is only the policy: when an attempt starts, when it is retried, and when the host is given
 * up. Its owner makes the connections, with sockets (connector.h) or with fi_connect. The owner
 * also passes in the time, which may be a constant with ppi_race_all_at_once. */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "system/ip.h"

/* The kinds of error that end an attempt, from the most to the least likely to be temporary.
 * Besides the errors of the socket calls, attempts end with these errors:
 *
 *     EPROTO         Something other than the wanted listener answered.
 *     EKEYREJECTED   A listener refused this process, and said why.
 *     EREMOTEIO      The listener has no descriptor for the connection.
 *     EAGAIN         The listener declined the connection. */
enum ppi_connect_error {
    PPI_NO_CONNECT_ERROR,
    PPI_INTERRUPTED,   /* A timeout or a reset. */
    PPI_OTHER_ERROR,   /* Such as a lack of descriptors at either end. */
    PPI_NO_ROUTE,      /* The address leads nowhere, which says nothing about the listener. */
    PPI_NOT_LISTENING, /* ECONNREFUSED or EPROTO. */
    PPI_REJECTED,      /* EKEYREJECTED, or an address that can never work. */
};

enum ppi_connect_error ppi_connect_error_kind(int error);

struct ppi_race_policy {
    /* An attempt's head start on the next attempt, before and after it has connected. */
    uint64_t stagger, connected_stagger;
    /* The kernel's SYN retransmissions grow too far apart to notice in time that a host is back. An
     * attempt is therefore abandoned after this long, and a new one is made. */
    uint64_t connect_timeout;
    enum ppi_connect_error retries; /* Errors up to and including this kind are retried. */
    uint64_t longest_backoff;
    /* A firewall may refuse a connection in the host's name. So after an attempt with
     * `is_decisive` has found no listener, the other attempts get this long to connect. */
    uint64_t refusal_grace;
};

/* Starts every attempt at once, with no timeout and no retry. */
extern const struct ppi_race_policy ppi_race_all_at_once;

/* One address, and the state of the attempt on it. The owner's record begins with this. */
struct ppi_candidate {
    struct ppi_list node;
    union ppi_endpoint to;
    enum ppi_candidate_state {
        PPI_CANDIDATE_WAITING,
        PPI_CANDIDATE_CONNECTING,
        PPI_CANDIDATE_CONNECTED, /* The host's kernel has answered, and the listener has yet to. */
        PPI_CANDIDATE_ENDED,
    } state;
    bool is_decisive; /* The address is very likely the host's, so a refusal can end the race. */
    int error;        /* The last errno, or 0. */
    uint64_t due;     /* When to start the attempt, or when its connect times out. */
};

struct ppi_race;

struct ppi_race_ops {
    /* Begins to connect. Returns 0 or an errno. */
    int (*start)(struct ppi_race *race, struct ppi_candidate *candidate);
    /* Closes whatever the attempt has open, which may be nothing. */
    void (*stop)(struct ppi_candidate *candidate);
};

struct ppi_race {
    const struct ppi_race_ops *ops;
    const struct ppi_race_policy *policy;
    struct ppi_list candidates;
    uint64_t began, next_start;
    /* When the host's kernel was last known to answer, or `began`. A lack of descriptors in this
     * process also counts as contact, because it must not be held against the host. */
    uint64_t last_contact;
    uint64_t refused_at; /* When `refusal_grace` began, or PPI_NEVER. */
};

enum ppi_race_state {
    PPI_RACE_UNREACHED, /* No attempt is connected. */
    PPI_RACE_CONNECTED, /* An attempt is connected, and waits for the listener's answer. */
    PPI_RACE_WON,
    PPI_RACE_LOST, /* Every attempt has failed for good, or `refusal_grace` has run out. */
};

void ppi_race_init(struct ppi_race *race, const struct ppi_race_ops *ops,
                   const struct ppi_race_policy *policy, uint64_t now);
/* Attempts start in the order in which they were added. */
void ppi_race_add(struct ppi_race *race, struct ppi_candidate *candidate, union ppi_endpoint to);
/* Starts the attempts that are due, and fails the attempts that have timed out. */
void ppi_race_advance(struct ppi_race *race, uint64_t now);
/* The time by which ppi_race_advance must be called again. */
uint64_t ppi_race_due(const struct ppi_race *race);

/* With these two, the owner reports what has become of an attempt. */
void ppi_race_connected(struct ppi_race *race, struct ppi_candidate *candidate, uint64_t now);
void ppi_race_fail(struct ppi_race *race, struct ppi_candidate *candidate, int error, uint64_t now);
/* Stops every attempt except `winner`, which may be NULL. */
void ppi_race_end(struct ppi_race *race, const struct ppi_candidate *winner);

/* Never returns PPI_RACE_WON, because only the owner knows what it takes to win. */
enum ppi_race_state ppi_race_state(const struct ppi_race *race, uint64_t now);
/* Whether `error` is the last error of any attempt. */
bool ppi_race_has_error(const struct ppi_race *race, int error);
/* Lists the addresses of the attempts that have not ended, as in "10.0.0.1:80 or 10.1.0.1:80". */
void ppi_race_list_addresses(const struct ppi_race *race, char *text, size_t size);
/* Says what became of each address, as in "10.0.0.1:80: Connection refused; [fd00::1]:80: ...". */
void ppi_race_describe(const struct ppi_race *race, struct ppi_error *error);
