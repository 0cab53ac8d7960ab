/* The verbs provider's own types. A link is one queue pair, with receives of its own. */
#ifndef PPI_VERBS_H
#define PPI_VERBS_H

#include <rdma/rdma_cma.h>

#include "providers/ofi/common/msg.h"
#include "providers/ofi/verbs/heap_registrations.h"

enum {
    PPI_VERBS_BUFFER = 8 * PPI_KIB,
    /* The most that a link has posted, of receives and of everything else alike. */
    PPI_VERBS_DEPTH = 256,
    PPI_VERBS_FIRST_RECEIVES = 8,
};

struct ppi_verbs_address {
    uint16_t port;
    struct ppi_ip ip;
};
static_assert(sizeof(struct ppi_verbs_address) == 18, "wire format");

/* A completion queue with room for all that `qps_per_cq` links can have posted. */
struct ppi_verbs_queue {
    struct ppi_list node;
    struct ppi_ofi_queue queue;
    unsigned link_count;
};

/* A read or write that is not posted in full yet. Nothing else on its link may overtake it. */
struct ppi_verbs_transfer {
    struct ppi_ofi_context *last; /* For its last piece. NULL if there is no such transfer. */
    struct ppi_transfer left;
    void *descriptor; /* NULL if its bytes go through staging buffers. */
    bool is_read;
};

struct ppi_verbs_link {
    struct ppi_ofi_link ofi;
    struct ppi_verbs_queue *queue; /* NULL until it has an endpoint. */
    struct rdma_cm_id *resolving;  /* Or NULL. */
    struct ppi_list due_node;
    unsigned posted;      /* Sends, writes and reads. */
    unsigned completions; /* Of those. Wraps around. */
    struct ppi_verbs_transfer transfer;

    /* tickets.c */
    unsigned credits;  /* Receives of the peer's that we may use. */
    unsigned receives; /* Ours in all. */
    unsigned
        credits_to_return; /* Those of them that are posted, and that the peer has no ticket for. */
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

    struct ppi_list to_post; /* Receives. */
    struct ppi_list due;     /* Links that may have something to post. */
    /* A sender that found no room may try again once a completion or a close has followed. */
    enum { PPI_VERBS_NO_SENDER_WAITS, PPI_VERBS_SENDER_WAITS, PPI_VERBS_SENDER_MAY_RETRY } room;

    struct ppi_ofi_buffers receive_buffers, staging_buffers;
    size_t extra_receives, extra_staging; /* How many more may be made, beyond the least. */

    /* memory.c */
    uint64_t locked_share; /* Of the limit on locked memory, for each use that can do with less. */
    struct ppi_heap_registrations heap_registrations;
    struct fid_mr *whole_process; /* With on-demand paging. */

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
int ppi_verbs_equip(struct ppi_ofi_link *base, struct fid_ep *endpoint);
void ppi_verbs_retire(struct ppi_ofi_link *base);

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

/* tickets.c. The first returns libfabric's error. */
int ppi_verbs_post_first_receives(struct ppi_verbs_link *link, struct fid_ep *endpoint);
void ppi_verbs_repost_receive(struct ppi_verbs_link *link, struct ppi_ofi_context *receive);
/* Spends one, if one is free for a frame or a tag. */
bool ppi_verbs_take_credit(struct ppi_verbs_link *link);
/* Adds the receives that the peer asked for. Spends a ticket and returns true if it is time for a
 * send that carries nothing but the word below. */
bool ppi_verbs_take_credit_for_update(struct ppi_verbs_link *link);
/* What travels as the CQ data of every send. */
uint32_t ppi_verbs_make_credit_update(struct ppi_verbs_link *link);
void ppi_verbs_apply_credit_update(struct ppi_verbs_link *link, uint32_t update, bool with_frame);

/* traffic.c */
enum ppi_outcome ppi_verbs_send(struct ppi_link *base, const void *frame, size_t size,
                                struct ppi_operation *operation);
enum ppi_outcome ppi_verbs_write(struct ppi_link *base, const struct ppi_transfer *transfer,
                                 struct ppi_operation *operation);
enum ppi_outcome ppi_verbs_read(struct ppi_link *base, const struct ppi_transfer *transfer,
                                struct ppi_operation *operation);
/* Posts what the link has waiting. False if some of a transfer is still left. */
bool ppi_verbs_post_pending(struct ppi_verbs_link *link);

/* memory.c */
pp_status ppi_verbs_open_memory(struct ppi_verbs_rail *rail, const struct ppi_rail_config *config);
void ppi_verbs_close_memory(struct ppi_verbs_rail *rail);
/* NULL if none is spare, and no more can be made. */
struct ppi_ofi_buffer *ppi_verbs_take_staging(struct ppi_verbs_rail *rail);
/* A descriptor for the local side of a transfer, or NULL if it is to be staged. A registration
 * that was made for it is left in `*registration`. */
void *ppi_verbs_local_descriptor(struct ppi_verbs_rail *rail, const struct ppi_transfer *transfer,
                                 bool is_read, struct fid_mr **registration);
pp_status ppi_verbs_register(struct ppi_rail *base, void *data, size_t size, unsigned rights,
                             struct ppi_registration *registration);

#endif
