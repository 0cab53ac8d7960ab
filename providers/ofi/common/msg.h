/* What tcp and verbs share: a link is one connected endpoint (FI_EP_MSG), and a rail has one event
 * queue, which tells of links that come and go. */
#ifndef PPI_MSG_H
#define PPI_MSG_H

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

/* What a rejection carries. One with nothing comes from a port where nobody listens. */
enum ppi_ofi_rejection { PPI_OFI_DECLINED = 1, PPI_OFI_WRONG_LISTENER = 2, PPI_OFI_NO_FILES = 3 };

/* A source that is all zeros leaves the choice to the kernel. */
struct ppi_ofi_path {
    union ppi_endpoint source, destination;
};

/* One fi_connect to one of a peer's addresses. A link that was accepted has one attempt too. */
struct ppi_ofi_attempt {
    struct ppi_racer racer;
    struct ppi_ofi_link *link;
    struct fid_ep *endpoint;
    union ppi_endpoint source;
    int socket; /* On tcp, the endpoint's socket. Otherwise -1. */
};

/* A transport's own link begins with this. */
struct ppi_ofi_link {
    struct ppi_link link;
    struct fid_ep *endpoint; /* Of the attempt that succeeded. */
    struct ppi_list contexts;
    struct ppi_pacer writes, reads;
    struct ppi_list broken_node, connecting_node;
    int error;

    struct ppi_link_auth auth;
    struct fi_info *request;  /* Until it is accepted. */
    struct fid_pep *listener; /* That it came by. */
    bool is_connector, has_had_endpoint;
    struct ppi_race race;
    char destination[256];

    struct ppi_ofi_attempt *attempts;
};

/* Where tcp and verbs differ in making a link. */
struct ppi_ofi_transport {
    size_t link_size;
    /* Begins the attempts of a caller's link, now or later. */
    void (*start_connecting)(struct ppi_ofi_link *link);
    /* Gives a new endpoint its completion queue and receives, and enables it. Returns libfabric's
     * error. */
    int (*equip)(struct ppi_ofi_link *link, struct fid_ep *endpoint);
    /* Its endpoints are closed, and it is about to be freed. It may never have been equipped. */
    void (*retire)(struct ppi_ofi_link *link);
    bool has_sockets;
};

/* A transport's own rail begins with this. */
struct ppi_ofi_rail {
    struct ppi_rail rail;
    const struct ppi_ofi_transport *transport;
    struct ppi_list broken;     /* Links, to be reported. */
    struct ppi_list connecting; /* Links that this end is making. */
    size_t link_count;
    struct ppi_pacers pacers;

    struct ppi_ofi_domain domain;
    struct fid_eq *events;
    struct ppi_ofi_listeners listeners;
    int manager_fd; /* Claimed, or -1. */
    int spare_fd;   /* Given up for a moment, to tell a caller that there is none for it. */

    struct ppi_rail_auth auth;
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

/* rail.c. It starts out zeroed. The transport opens the domain and the event queue. */
void ppi_ofi_rail_init(struct ppi_ofi_rail *rail, const struct ppi_ofi_transport *transport,
                       const struct ppi_rail_config *config);
/* Closes the listener and the event queue, but not the domain. */
void ppi_ofi_rail_close(struct ppi_ofi_rail *rail);
/* Once for each address. */
pp_status ppi_ofi_listen(struct ppi_ofi_rail *rail, struct ppi_ip ip, struct ppi_port_range range,
                         uint16_t *port);
/* A copy of the rail's info with those addresses, or NULL without memory. One may be all zeros. */
struct fi_info *ppi_ofi_info_for(const struct ppi_ofi_rail *rail, const struct ppi_ofi_path *path);

/* link.c */
pp_status ppi_ofi_connect(struct ppi_ofi_rail *rail, const struct ppi_ofi_path *paths, size_t count,
                          const struct ppi_link_auth *auth, struct ppi_link **made);
void ppi_ofi_begin_attempts(struct ppi_ofi_link *link);
void ppi_ofi_accept(struct ppi_link *accepted);
void ppi_ofi_close(struct ppi_link *closed);
void ppi_ofi_break(struct ppi_ofi_link *link, int error);
/* Makes the link for a connector whose greeting is valid. Unless it returns NULL, it takes over
 * `request` and the socket, which may be -1. */
struct ppi_ofi_link *ppi_ofi_link_for(struct ppi_ofi_rail *rail, const struct ppi_link_auth *auth,
                                      struct fid_pep *listener, struct fi_info *request,
                                      int socket);
/* Frees `request`. */
void ppi_ofi_reject(struct ppi_ofi_rail *rail, struct fid_pep *listener, struct fi_info *request,
                    enum ppi_ofi_rejection reason);
/* The attempt has connected, so the link's other attempts end. */
void ppi_ofi_attempt_wins(const struct ppi_ofi_attempt *attempt);
/* Breaks the link, unless other attempts are still under way. */
void ppi_ofi_fail_attempt(struct ppi_ofi_attempt *attempt, int error);

/* events.c */
bool ppi_ofi_next_change(struct ppi_rail *base, struct ppi_change *change);
/* Turns away the requests that are still queued, which would otherwise keep their sockets. */
void ppi_ofi_drop_requests(struct ppi_ofi_rail *rail);

#endif
