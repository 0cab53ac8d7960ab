/* A call is one blocking request to a listener whose addresses are given as a host list. */
#pragma once

#include "system/net/connector.h"

struct ppi_net_call {
    const char *who;   /* Names the listener in errors, as in "rank 0". */
    const char *hosts; /* See host_list.h. */
    /* The listener may not have started yet. Otherwise a closed port is final. */
    bool may_be_late;
    struct ppi_connector_config config; /* ppi_net_call chooses the policy. */
    uint64_t deadline;                  /* The hooks of `config` may change it. */
    uint64_t timeout;                   /* The time that errors say was allowed. */
    /* NULL, or a function that gets `config.user` about ten times a second. If it fails,
     * ppi_net_call returns its status and leaves `error` alone. */
    pp_status (*check)(void *user);
};

/* On success the answer is in its buffer, and `channel` has the connection. */
pp_status ppi_net_call(struct ppi_net_call *call, struct ppi_channel *channel,
                       struct ppi_error *error);
