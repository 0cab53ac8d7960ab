/* The types that the files of the tcp provider share. All links of a rail use one completion queue
 * and one shared receive context. */
#pragma once

#include "providers/ofi/common/address.h"
#include "providers/ofi/common/msg.h"

enum { PPI_TCP_RECEIVES = 32 };

struct ppi_tcp_link {
    struct ppi_ofi_link ofi;
    /* A secret that is the CQ data of every frame, and is XORed into the tag of a write. A shared
     * receive does not tell which link filled it, so on a service rail each link has its own. */
    uint64_t cookie;
    struct ppi_entry entry; /* In a service rail's `by_cookie`. */
};

struct ppi_tcp_rail {
    struct ppi_ofi_rail ofi;
    struct fid_ep *receives;
    struct ppi_ofi_queue queue;
    /* Each receive is on one of these lists. A held receive is known to have the start of a frame,
     * and no longer counts as posted. */
    struct ppi_list to_post, posted, held;
    size_t posted_count, wanted_count, receive_count;
    bool has_received;          /* A frame has arrived since the last `next_change`. */
    uint64_t cookie;            /* The cookie of all links, unless this is a service rail. */
    struct ppi_table by_cookie; /* The key is the cookie's upper half, which no tag changes. */
    bool had_no_room;

    bool is_net; /* The provider is libfabric 1.17's `net`, which needs workarounds. */
    struct fid_wait *wait_set; /* Used only with `net`. */
    struct ppi_ofi_buffers buffers;

    struct ppi_interfaces interfaces;
    struct ppi_tcp_address address;
};

static inline struct ppi_tcp_rail *ppi_tcp_rail_of(const struct ppi_rail *rail)
{
    return (struct ppi_tcp_rail *)rail;
}

static inline struct ppi_tcp_link *ppi_tcp_link_of(const struct ppi_link *link)
{
    return (struct ppi_tcp_link *)link;
}

/* traffic.c */
enum ppi_outcome ppi_tcp_send(struct ppi_link *base, const void *frame, size_t size,
                              struct ppi_operation *operation);
enum ppi_outcome ppi_tcp_post_parts(struct ppi_link *base, const void *front, size_t front_size,
                                    const void *back, size_t back_size,
                                    struct ppi_operation *operation);
enum ppi_outcome ppi_tcp_write(struct ppi_link *base, const struct ppi_transfer *transfer,
                               struct ppi_operation *operation);
int ppi_tcp_poll(struct ppi_rail *base, struct ppi_event *events, int most);
/* Adds a batch of receives. Returns false if memory has run out. */
bool ppi_tcp_add_receives(struct ppi_tcp_rail *rail);
void ppi_tcp_post_receives(struct ppi_tcp_rail *rail);
void ppi_tcp_release(struct ppi_rail *base);
bool ppi_tcp_next_change(struct ppi_rail *base, struct ppi_change *change);
bool ppi_tcp_arm(struct ppi_rail *base);
