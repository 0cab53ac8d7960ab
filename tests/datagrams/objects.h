/* What the stand-in's two files share. It keeps the real objects, and swaps their tables. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#include "base/list.h"
#include "strict.h"

#define EXPORTED __attribute__((visibility("default")))
#define REQUIRE(rule)                                             \
    do {                                                          \
        if (!(rule)) {                                            \
            fputs("strict: this must hold: " #rule "\n", stderr); \
            abort();                                              \
        }                                                         \
    } while (0)

struct profile {
    const char *name;
    int mr_mode;
    size_t max_msg_size, inject_size, key_size;
    bool can_wait;
};

/* The `context` of a fabric and of all that is opened on it: one domain, queue and endpoint. */
struct state {
    const struct profile *profile;
    struct ppi_list regions, held_writes;
    void *failed_context;
    uint64_t last_key;
    struct fid_ep *endpoint;
    struct fid_eq *events; /* The event queue that is bound to the endpoint, or NULL. */
    unsigned cxi_options;  /* Bit N is set once option N of fi_cxi_ext.h has the safe value. */

    /* The real objects as they were, and the tables that they have now. */
    struct fid_fabric real_fabric;
    struct fid_domain real_domain;
    struct fid_cq real_queue;
    struct fid_ep real_endpoint;
    struct fi_ops fabric_fid, domain_fid, endpoint_fid;
    struct fi_ops_fabric fabric_ops;
    struct fi_ops_domain domain_ops;
};

extern EXPORTED struct strict_faults strict_faults;

extern struct fi_ops_mr strict_mr_ops;
extern struct fi_ops_msg strict_msg_ops;
extern struct fi_ops_rma strict_rma_ops;
extern struct fi_ops_cq strict_cq_ops;
int strict_close_endpoint(struct fid *fid);

/* nics.c. The first function returns what fi_getinfo should. */
int strict_present_nics(struct fi_info **offers, const char *provider);
void strict_restore_interface(struct fi_info *info);
