/* The tcp provider's own types. All the links of a rail share its completion queue and its posted
 * receives. */
#ifndef PPI_OFI_TCP_H
#define PPI_OFI_TCP_H

#include "providers/ofi/common/address.h"
#include "providers/ofi/common/msg.h"

enum { PPI_TCP_RECEIVES = 32 };

struct ppi_tcp_rail {
    struct ppi_ofi_rail ofi;
    struct fid_ep *receives;
    struct ppi_ofi_queue queue;
    /* Receives. Those that are known to hold the start of a frame no longer count as posted. */
    struct ppi_list to_post, posted, held;
    size_t posted_count, wanted_count, receive_count;
    bool has_received; /* Since the core last asked for changes. */
    uint64_t cookie;   /* The CQ data of every frame, and mixed into that of a write. */
    bool had_no_room;

    bool is_net;               /* 1.17's provider, which has quirks. */
    struct fid_wait *wait_set; /* Only with that one. */
    struct ppi_ofi_buffers buffers;

    struct ppi_interfaces interfaces;
    struct ppi_tcp_address address;
};

static inline struct ppi_tcp_rail *ppi_tcp_rail_of(const struct ppi_rail *rail)
{
    return (struct ppi_tcp_rail *)rail;
}

/* tcp_traffic.c */
enum ppi_outcome ppi_tcp_send(struct ppi_link *base, const void *frame, size_t size,
                              struct ppi_operation *operation);
enum ppi_outcome ppi_tcp_post_parts(struct ppi_link *base, const void *front, size_t front_size,
                                    const void *back, size_t back_size,
                                    struct ppi_operation *operation);
enum ppi_outcome ppi_tcp_write(struct ppi_link *base, const struct ppi_transfer *transfer,
                               struct ppi_operation *operation);
int ppi_tcp_poll(struct ppi_rail *base, struct ppi_event *events, int most);
/* False without memory. */
bool ppi_tcp_add_receives(struct ppi_tcp_rail *rail);
void ppi_tcp_post_receives(struct ppi_tcp_rail *rail);
void ppi_tcp_release(struct ppi_rail *base);
bool ppi_tcp_next_change(struct ppi_rail *base, struct ppi_change *change);
bool ppi_tcp_arm(struct ppi_rail *base);

#endif
