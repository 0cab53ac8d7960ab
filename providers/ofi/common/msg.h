/* The connection management that tcp and verbs share. A link is one connected endpoint (FI_EP_MSG),
 * and a rail has one event queue, which reports the links that come and go. */
#pragma once

#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>

#include "providers/common/descriptor.h"
#include "providers/ofi/common/connect_errors.h"
#include "providers/ofi/common/descriptors.h"
#include "providers/ofi/common/memory.h"
#include "providers/ofi/common/msg_listener.h"
#include "providers/ofi/common/pacer.h"
#include "providers/ofi/common/queue.h"
#include "system/devices.h"

/* The byte that a rejection carries. A rejection without one comes from a port with no listener. */
enum ppi_ofi_rejection { PPI_OFI_DECLINED = 1, PPI_OFI_WRONG_LISTENER = 2, PPI_OFI_NO_FILES = 3 };

/* A source of all zeros leaves the choice of the source address to the kernel. */
struct ppi_ofi_path {
    union ppi_endpoint source, destination;
};

/* One fi_connect to one of a peer's addresses. A link that was accepted has one attempt too. */
struct ppi_ofi_attempt {
    struct ppi_candidate candidate;
    struct ppi_ofi_link *link;
    struct fid_ep *endpoint;
    union ppi_endpoint source;
    int socket; /* On tcp, the endpoint's socket. Otherwise -1. */
};

/* The link of tcp or verbs begins with this. */
struct ppi_ofi_link {
    struct ppi_link link;
    struct fid_ep *endpoint; /* The endpoint of the attempt that succeeded, or NULL. */
    struct ppi_list contexts;
    struct ppi_pacer writes, reads;
    struct ppi_list broken_node, connecting_node;
    int error;

    struct ppi_link_auth auth;
    struct fi_info *request;  /* The connection request, until it is accepted. */
    struct fid_pep *listener; /* The passive endpoint on which that request came. */
    bool is_connector, has_had_endpoint;
    struct ppi_race race;
    char destination[256];
    struct ppi_ofi_attempt *attempts;
};

/* The steps in which tcp and verbs differ. */
struct ppi_ofi_transport {
    size_t link_size;
    /* Completes the hints, and sets the domain's `info` from what libfabric offers. */
    pp_status (*find_info)(struct ppi_rail *rail, struct fi_info *hints);
    /* Calls ppi_ofi_begin_attempts for a connector's link, now or later. */
    void (*start_connecting)(struct ppi_ofi_link *link);
    /* Gives a new endpoint its completion queue and receives, and enables it. Returns 0 or
     * libfabric's error. */
    int (*set_up_endpoint)(struct ppi_ofi_link *link, struct fid_ep *endpoint);
    /* The link's endpoints are closed, and the link is about to be freed. `set_up_endpoint` may
     * never have been called for it. */
    void (*release_link)(struct ppi_ofi_link *link);
    bool has_sockets;
};

/* The rail of tcp or verbs begins with this. */
struct ppi_ofi_rail {
    struct ppi_rail rail;
    const struct ppi_ofi_transport *transport;
    struct ppi_list broken;     /* The broken links that are to be reported. */
    struct ppi_list connecting; /* The links that this end is connecting. */
    size_t link_count;
    struct ppi_pacers pacers;

    struct ppi_ofi_domain domain;
    struct fid_eq *events;
    struct ppi_ofi_listeners listeners;
    int manager_fd; /* The descriptor of the RDMA connection manager, or -1. */
    int spare_fd;   /* It is closed for a moment to tell a connector that descriptors ran out. */

    struct ppi_rail_auth auth;
    bool is_behind_nat;
};

static inline struct ppi_ofi_rail *ppi_ofi_rail_of(const struct ppi_rail *rail)
{
    return (struct ppi_ofi_rail *)rail;
}

static inline struct ppi_ofi_link *ppi_ofi_link_of(const struct ppi_link *link)
{
    return (struct ppi_ofi_link *)link;
}

static inline union ppi_endpoint ppi_ofi_source_of(const struct fi_info *request)
{
    union ppi_endpoint address = {0};
    memcpy(&address, request->dest_addr, ppi_min(request->dest_addrlen, sizeof address));
    return address;
}

/* The address of a port at this rail or at a peer's. If the rail's device is addressed by its GID,
 * `ip` is a GID. */
static inline union ppi_endpoint ppi_ofi_address(const struct ppi_ofi_rail *rail, struct ppi_ip ip,
                                                 uint16_t port)
{
    const struct ppi_device *device = rail->rail.device;
    return device && ppi_is_addressed_by_gid(device)
               ? ppi_endpoint_of_gid(ip, device->partition_key, port)
               : ppi_endpoint_make(ip, port);
}

/* msg_rail.c. The rail starts out zeroed. This opens the domain, and the transport then
 * opens the event queue. */
pp_status ppi_ofi_rail_open(struct ppi_ofi_rail *rail, const struct ppi_ofi_transport *transport,
                            const struct ppi_rail_config *config);
/* Closes the listeners and the event queue, but not the domain. */
void ppi_ofi_rail_close(struct ppi_ofi_rail *rail);
/* Adds a listener on one address, at a free port of `range`. */
pp_status ppi_ofi_listen(struct ppi_ofi_rail *rail, struct ppi_ip ip, struct ppi_port_range range,
                         uint16_t *port);
/* Returns a copy of the rail's info with the path's addresses, or NULL if memory has run out.
 * Either address may be all zeros. */
struct fi_info *ppi_ofi_info_for(const struct ppi_ofi_rail *rail, const struct ppi_ofi_path *path);

/* msg_link.c */
pp_status ppi_ofi_connect(struct ppi_ofi_rail *rail, const struct ppi_ofi_path *paths, size_t count,
                          const struct ppi_link_auth *auth, struct ppi_link **made,
                          struct ppi_error *error);
void ppi_ofi_begin_attempts(struct ppi_ofi_link *link);
void ppi_ofi_accept(struct ppi_link *accepted);
void ppi_ofi_close(struct ppi_link *closed);
void ppi_ofi_break(struct ppi_ofi_link *link, int error);
/* Makes the link for a connector whose greeting is valid. Unless it returns NULL, it takes over
 * `request` and the socket, which may be -1. */
struct ppi_ofi_link *ppi_ofi_link_for(struct ppi_ofi_rail *rail, const struct ppi_link_auth *auth,
                                      struct fid_pep *listener, struct fi_info *request,
                                      int socket);
/* Rejects a connection request, and frees `request`. */
void ppi_ofi_reject(struct ppi_ofi_rail *rail, struct fid_pep *listener, struct fi_info *request,
                    enum ppi_ofi_rejection reason);
/* The attempt has connected, so the link's other attempts end. */
void ppi_ofi_attempt_wins(const struct ppi_ofi_attempt *attempt);
/* Breaks the link, unless other attempts are still under way. */
void ppi_ofi_fail_attempt(struct ppi_ofi_attempt *attempt, int error);

/* msg_events.c */
bool ppi_ofi_next_change(struct ppi_rail *base, struct ppi_change *change);
/* Rejects the requests that are still queued, which would otherwise keep their sockets open. */
void ppi_ofi_drop_requests(struct ppi_ofi_rail *rail);
