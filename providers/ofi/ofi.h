/* The libfabric provider's own types. A link is one connected endpoint (FI_EP_MSG), and all the
 * links of a rail share its completion queue and its posted receives. */
#ifndef PPI_OFI_H
#define PPI_OFI_H

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#include "core/list.h"
#include "providers/ofi/address.h"
#include "providers/ofi/library.h"
#include "providers/providers.h"
#include "system/descriptors.h"

enum {
    PPI_OFI_BATCH = 32,
    PPI_OFI_RECEIVES = 32,
    PPI_OFI_PIECE = 64 * PPI_KIB,
    /* A frame, and the piece that it may carry. */
    PPI_OFI_RECEIVE_SIZE = PPI_FRAME_SIZE + PPI_OFI_PIECE,
};

/* The context of everything that is posted. */
struct ppi_ofi_context {
    struct ppi_list node;
    uint8_t *buffer;                 /* Of a receive, and else NULL. */
    struct ppi_operation *operation; /* NULL once it was reported. */
    struct ppi_ofi_link *link;       /* NULL once that is closed. */
};

/* One connect to one of a peer's addresses. */
struct ppi_ofi_attempt {
    struct ppi_ofi_link *link;
    struct fid_ep *endpoint;
    struct ppi_address_text address;
};

struct ppi_ofi_link {
    struct ppi_link link;
    struct fid_ep *endpoint; /* Of the attempt that succeeded. */
    struct ppi_list contexts;
    struct ppi_list broken_node;
    int error;

    struct ppi_hello hello;
    struct fi_info *request; /* Until it is accepted. */
    bool is_caller;
    /* What any of the attempts found. */
    bool was_refused, was_declined, may_be_there;
    bool we_lack_files, peer_lacks_files;
    char destination[256];
    size_t attempt_count, attempts_left;
    struct ppi_ofi_attempt attempts[];
};

struct ppi_ofi_rail {
    struct ppi_rail rail;
    struct fid_cq *completions;
    struct fid_ep *receives;

    /* Read from the queue, and not yet reported. */
    struct fi_cq_data_entry entries[PPI_OFI_BATCH];
    int next_entry, entry_count;
    bool has_error;

    struct ppi_list to_post; /* Receives. */
    struct ppi_list spare;
    /* Of closed links. The first are still to be reported. The second were, but the queue may still
     * name them, so they are not reused until it was seen empty. */
    struct ppi_list orphaned, retired;
    struct ppi_list broken; /* Links, to be reported. */
    bool had_no_room;
    uint64_t last_key;

    struct ppi_libfabric library;
    struct fi_info *info;
    bool is_net; /* 1.17's provider, which has quirks. */
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_wait *wait_set; /* Only with the `net` provider. */
    struct fid_eq *events;
    struct fid_pep *listener;
    int spare_fd; /* Given up for a moment, to tell a caller that there is none for it. */
    uint8_t *buffers;
    struct ppi_ofi_context receive_contexts[PPI_OFI_RECEIVES];

    struct ppi_token token;
    uint32_t rank, lane;
    struct ppi_interfaces interfaces;
    struct ppi_tcp_address address;
};

static inline struct ppi_ofi_rail *ppi_ofi_rail_of(const struct ppi_rail *rail)
{
    return (struct ppi_ofi_rail *)rail;
}

static inline struct ppi_ofi_link *ppi_ofi_link_of(const struct ppi_link *link)
{
    return (struct ppi_ofi_link *)link;
}

/* rail.c. A copy of the rail's info with one address, or NULL without memory. */
struct fi_info *ppi_ofi_info_for(const struct ppi_ofi_rail *rail, const union ppi_endpoint *address,
                                 bool is_source);
/* `error` is one of libfabric's, of either sign. */
struct ppi_errno_text ppi_ofi_error_text(const struct ppi_ofi_rail *rail, int error);

/* link.c */
pp_status ppi_ofi_connect(struct ppi_rail *base, const void *address, const struct ppi_hello *hello,
                          struct ppi_link **made);
void ppi_ofi_accept(struct ppi_link *accepted);
void ppi_ofi_close(struct ppi_link *closed);
bool ppi_ofi_next_change(struct ppi_rail *base, struct ppi_change *change);
void ppi_ofi_break(struct ppi_ofi_link *link, int error);
/* Turns away the requests that are still queued, which would otherwise keep their sockets. */
void ppi_ofi_drop_requests(struct ppi_ofi_rail *rail);

/* traffic.c */
enum ppi_outcome ppi_ofi_send(struct ppi_link *base, const void *frame, size_t size,
                              struct ppi_operation *operation);
pp_status ppi_ofi_expose(struct ppi_rail *base, void *data, size_t size, unsigned rights,
                         struct ppi_exposure *exposure);
void ppi_ofi_conceal(struct ppi_rail *rail, struct ppi_exposure *exposure);
enum ppi_outcome ppi_ofi_write(struct ppi_link *base, const struct ppi_transfer *transfer,
                               struct ppi_operation *operation);
enum ppi_outcome ppi_ofi_read(struct ppi_link *base, const struct ppi_transfer *transfer,
                              struct ppi_operation *operation);
int ppi_ofi_poll(struct ppi_rail *base, struct ppi_event *events, int most);
void ppi_ofi_release(struct ppi_rail *base);
bool ppi_ofi_arm(struct ppi_rail *base);

#endif
