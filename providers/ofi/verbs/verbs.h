/* The types that the files of the verbs provider share. A link is one queue pair with its own
 * receives. */
#pragma once

#include <rdma/rdma_cma.h>

#include "providers/ofi/common/msg.h"
#include "providers/ofi/common/registration_cache.h"

enum {
    PPI_VERBS_BUFFER = 8 * PPI_KIB,
    /* The depth of a link's receive queue, and of its send queue. */
    PPI_VERBS_DEPTH = 256,
    /* A link leaves one entry of its send queue unused: see queues.c. */
    PPI_VERBS_MOST_POSTED = PPI_VERBS_DEPTH - 1,
    PPI_VERBS_FIRST_RECEIVES = 8,
};

struct ppi_verbs_address {
    uint16_t port;
    struct ppi_ip ip; /* The GID, if the port has no IP address. */
};
static_assert(sizeof(struct ppi_verbs_address) == 18, "wire format");

/* A completion queue with room for all that `qps_per_cq` links can have posted. */
struct ppi_verbs_queue {
    struct ppi_list node;
    struct ppi_ofi_queue queue;
    unsigned link_count;
};

/* A read or write that is not yet fully posted. Nothing else on its link may overtake it. */
struct ppi_verbs_transfer {
    /* The context of the last piece, or NULL if the link has no such transfer. */
    struct ppi_ofi_context *last;
    struct ppi_transfer left;
    void *descriptor; /* The local descriptor, or NULL if the bytes go through staging buffers. */
    bool is_read;
};

struct ppi_verbs_link {
    struct ppi_ofi_link ofi;
    struct ppi_verbs_queue *queue; /* NULL until the link has an endpoint. */
    struct rdma_cm_id *resolving;  /* Or NULL. */
    struct ppi_list due_node;
    unsigned posted;      /* How many sends, writes and reads are posted. */
    unsigned completions; /* How many have completed. The count wraps around. */
    struct ppi_verbs_transfer transfer;

    /* Flow control: see receive_credits.c. */
    unsigned credits;           /* How many of the peer's posted receives we may use. */
    unsigned receives;          /* How many receives this end has in all. */
    unsigned credits_to_return; /* Our posted receives for which the peer has no credit yet. */
    bool wants_more, peer_wants_more, has_had_frame;
};

struct ppi_verbs_resolver {
    struct rdma_event_channel *channel;
    unsigned under_way;

    __typeof__(rdma_create_event_channel) *create_channel;
    __typeof__(rdma_destroy_event_channel) *destroy_channel;
    __typeof__(rdma_create_id) *create_id;
    __typeof__(rdma_destroy_id) *destroy_id;
    __typeof__(rdma_resolve_addr) *resolve;
    __typeof__(rdma_get_cm_event) *get_event;
    __typeof__(rdma_ack_cm_event) *ack_event;
};

struct ppi_verbs_rail {
    struct ppi_ofi_rail ofi;
    struct ppi_verbs_resolver resolver;
    struct ppi_list queues;
    unsigned links_per_queue;

    struct ppi_list to_post; /* Receives that are to be reposted. */
    struct ppi_list due;     /* Links that may have something to post. */
    /* A sender that found no room may try again once a completion or a close has followed. */
    enum { PPI_VERBS_NO_SENDER_WAITS, PPI_VERBS_SENDER_WAITS, PPI_VERBS_SENDER_MAY_RETRY } room;

    struct ppi_ofi_buffers receive_buffers, staging_buffers;
    /* How many more buffers of each kind may be allocated, beyond the minimum. */
    size_t extra_receives, extra_staging;

    /* memory.c */
    /* The part of the limit on locked memory that each optional use may take. */
    uint64_t locked_share;
    struct ppi_registration_cache cache;
    /* The implicit on-demand-paging registration of `host_odp`, or NULL. */
    struct fid_mr *whole_process;
    void *flush_page; /* Holds the rail's `flush_target`. NULL until it is mapped. */

    struct ppi_verbs_address address;
};

static inline struct ppi_verbs_rail *ppi_verbs_rail_of(const struct ppi_rail *rail)
{
    return (struct ppi_verbs_rail *)rail;
}

static inline struct ppi_verbs_link *ppi_verbs_link_of(const struct ppi_link *link)
{
    return (struct ppi_verbs_link *)link;
}

static inline void ppi_verbs_note_room(struct ppi_verbs_rail *rail)
{
    if (rail->room == PPI_VERBS_SENDER_WAITS)
        rail->room = PPI_VERBS_SENDER_MAY_RETRY;
}

/* queues.c */
pp_status ppi_verbs_open_queues(struct ppi_verbs_rail *rail, const struct ppi_rail_config *config);
void ppi_verbs_close_queues(struct ppi_verbs_rail *rail);
int ppi_verbs_set_up_endpoint(struct ppi_ofi_link *base, struct fid_ep *endpoint);
void ppi_verbs_release_link(struct ppi_ofi_link *base);

/* resolver.c. It is opened after the queues. */
pp_status ppi_verbs_open_resolver(struct ppi_verbs_rail *rail);
void ppi_verbs_close_resolver(struct ppi_verbs_rail *rail);
void ppi_verbs_resolve(struct ppi_ofi_link *base);
void ppi_verbs_stop_resolving(struct ppi_verbs_link *link);
/* Goes on with each link whose answer has come. */
void ppi_verbs_connect_resolved(struct ppi_verbs_rail *rail);

/* progress.c */
int ppi_verbs_poll(struct ppi_rail *base, struct ppi_event *events, int most);
void ppi_verbs_release(struct ppi_rail *base);
bool ppi_verbs_arm(struct ppi_rail *base);

/* receive_credits.c. The first function returns 0 or libfabric's error. */
int ppi_verbs_post_first_receives(struct ppi_verbs_link *link, struct fid_ep *endpoint);
void ppi_verbs_repost_receive(struct ppi_verbs_link *link, struct ppi_ofi_context *receive);
/* Spends a credit for a frame or a tagged write. Returns false if none is free. */
bool ppi_verbs_take_credit(struct ppi_verbs_link *link);
/* Adds the receives that the peer has asked for. If an empty send with a credit update is due,
 * spends a credit for it and returns true. */
bool ppi_verbs_take_credit_for_update(struct ppi_verbs_link *link);
/* A credit update is the CQ data of every send. */
uint32_t ppi_verbs_make_credit_update(struct ppi_verbs_link *link);
void ppi_verbs_apply_credit_update(struct ppi_verbs_link *link, uint32_t update, bool with_frame);

/* traffic.c */
enum ppi_outcome ppi_verbs_send(struct ppi_link *base, const void *frame, size_t size,
                                struct ppi_operation *operation);
enum ppi_outcome ppi_verbs_write(struct ppi_link *base, const struct ppi_transfer *transfer,
                                 struct ppi_operation *operation);
enum ppi_outcome ppi_verbs_read(struct ppi_link *base, const struct ppi_transfer *transfer,
                                struct ppi_operation *operation);
/* Posts the link's credit update and transfer. Returns false if part of a transfer is still
 * left. */
bool ppi_verbs_post_pending(struct ppi_verbs_link *link);

/* memory.c */
pp_status ppi_verbs_open_memory(struct ppi_verbs_rail *rail, const struct ppi_rail_config *config);
void ppi_verbs_close_memory(struct ppi_verbs_rail *rail);
/* Returns NULL if no staging buffer is spare and no more can be allocated. */
struct ppi_ofi_buffer *ppi_verbs_take_staging(struct ppi_verbs_rail *rail);
/* Returns a descriptor for the local side of a transfer, or NULL if the transfer must be staged. If
 * it registers the memory for this transfer alone, it stores that in `*registration`. */
void *ppi_verbs_local_descriptor(struct ppi_verbs_rail *rail, const struct ppi_transfer *transfer,
                                 bool is_read, struct fid_mr **registration);
bool ppi_verbs_hold_buffer(struct ppi_rail *base, void *data, size_t size, struct ppi_hold *hold);
void ppi_verbs_drop_buffer(struct ppi_rail *base, struct ppi_hold *hold);
void ppi_verbs_sweep_buffers(struct ppi_rail *base);
pp_status ppi_verbs_register(struct ppi_rail *base, void *data, size_t size, unsigned rights,
                             struct ppi_registration *registration, struct ppi_error *error);
