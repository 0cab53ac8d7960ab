/* The types of `ofi:NAME`: any libfabric provider, on one FI_EP_RDM endpoint for each rail.
 *
 * Such an endpoint has no connections. It turns no stranger away, does not tell that a peer has
 * ended, may lose messages in silence, and may have no descriptor to sleep on. So a link here is a
 * numbered stream of messages, and beside it a plain socket that does all of that. */
#ifndef PPI_RDM_H
#define PPI_RDM_H

#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>

#include "base/list.h"
#include "base/units.h"
#include "providers/common/descriptor.h"
#include "providers/ofi/common/connect_errors.h"
#include "providers/ofi/common/memory.h"
#include "providers/ofi/common/pacer.h"
#include "providers/ofi/common/queue.h"
#include "providers/ofi/rdm/wire.h"
#include "system/net/connector.h"
#include "system/net/listener.h"

enum {
    PPI_RDM_PIECE = 8 * PPI_KIB,
    /* Within rxm's eager limit, so that a message needs nothing more from its sender. */
    PPI_RDM_MESSAGE_SIZE = sizeof(struct ppi_rdm_envelope) + PPI_FRAME_SIZE + PPI_RDM_PIECE,
    PPI_RDM_BUFFERS = 32, /* That are added at a time. */
};

/* How often links that have something unsettled are looked at. */
#define PPI_RDM_CHECK_PERIOD (10 * PPI_MILLISECOND)
/* A sender rings after a pause this long. Within it, a sleeper still takes its shortest naps. */
#define PPI_RDM_PAUSE (200 * PPI_MICROSECOND)

struct ppi_rdm_link {
    struct ppi_link link;
    struct ppi_channel control; /* Closed while the link is connecting, and once it has ended. */
    fi_addr_t peer;
    uint64_t cookie;
    uint32_t sent, expected;
    struct ppi_list sends; /* Posted, in order. */
    unsigned send_count;
    struct ppi_pacer pacer;
    struct ppi_list writes;       /* Posted, or failed. */
    struct ppi_list landed;       /* Writes that the peer is still to be told of. */
    struct ppi_list out_of_order; /* Received ahead of `expected`. */
    bool must_send_probe;
    bool needs_wake_up;
    uint64_t last_post;

    enum {
        PPI_RDM_CONNECTING, /* The connector has no answer yet. */
        PPI_RDM_REQUESTED,  /* The core is to accept it. */
        PPI_RDM_PROBING,    /* The first messages are under way. */
        PPI_RDM_UP,
        PPI_RDM_ENDING, /* Broken, but its last messages may still arrive. */
        PPI_RDM_ENDED,
    } state;
    struct ppi_link_auth auth;
    struct ppi_connector *connector; /* NULL unless the link is connecting. */
    struct ppi_rdm_answer remote;    /* On the listener's end, only its `endpoint` is set. */
    bool is_connector;
    bool was_up; /* On the endpoint that is open now. */
    struct ppi_rdm_link *next_of_contact;
    struct ppi_list rail_node, watched_node, pending_node, changed_node;

    /* For the audit. */
    uint32_t marked, peer_marked, sent_before, expected_before;
    unsigned quiet_checks;
    uint64_t answers; /* That the peer gave while its first message would not come. */
    bool is_asking, is_asked;

    enum ppi_change_kind change;
    char destination[256], reason[384];
};

/* What is known of one rank, beyond the life of a link. */
struct ppi_rdm_contact {
    struct ppi_rdm_link *links;
    uint64_t opening; /* Of the endpoint whose address vector has `name` as `address`. */
    fi_addr_t address;
    char name[sizeof((struct ppi_rdm_endpoint_info *)NULL)->name];
};

struct ppi_rdm_rail {
    struct ppi_rail rail;
    /* These three are closed, with the endpoint, from when links are cut until one is needed. */
    struct ppi_ofi_domain domain;
    struct ppi_ofi_queue queue;
    struct ppi_ofi_buffers buffers;
    struct ppi_rdm_contact **contacts; /* By rank. */
    uint32_t size;
    size_t inject_size, message_size;

    /* Contexts: of receives, through their round, and of operations that are to be reported. */
    struct ppi_list to_post, posted, arrived, delivered;
    struct ppi_list finished;
    size_t receive_count, link_count;
    struct ppi_pacers pacers;

    struct ppi_list links, watched, pending, changed;
    struct ppi_list registrations;
    size_t posts_pending;

    /* For sleeping. */
    int wait_fd, timer_fd; /* The first is -1 if the provider has none. */
    bool was_active, had_no_room, was_polled;
    uint64_t last_active, timer_due, next_check;

    struct ppi_listener listener;
    int providers_listener; /* While the endpoint is open: claimed, or -1. */
    struct ppi_interfaces interfaces;

    struct fi_info *offer;
    struct fid_av *addresses;
    uint64_t openings;
    int numa_node;
    struct ppi_rdm_endpoint_info endpoint_info;

    const struct ppi_settings *settings;
    struct ppi_rail_auth auth;
    struct ppi_rdm_address address;
    char provider[sizeof "ofi:" + PPI_OFI_NAME_SIZE];
};

static inline struct ppi_rdm_rail *ppi_rdm_rail_of(const struct ppi_rail *rail)
{
    return (struct ppi_rdm_rail *)rail;
}

static inline struct ppi_rdm_link *ppi_rdm_link_of(const struct ppi_link *link)
{
    return (struct ppi_rdm_link *)link;
}

static inline bool ppi_rdm_is(const struct ppi_rdm_rail *rail, const char *provider)
{
    return strcmp(rail->address.provider, provider) == 0;
}

static inline struct ppi_rdm_envelope *ppi_rdm_envelope_of(const struct ppi_ofi_context *context)
{
    return (struct ppi_rdm_envelope *)context->buffer->bytes;
}

/* NULL if the provider's addresses are of another kind. */
static inline union ppi_endpoint *ppi_rdm_source_ip(const struct fi_info *info)
{
    bool is_ip = info->addr_format == FI_SOCKADDR_IN || info->addr_format == FI_SOCKADDR_IN6;
    return is_ip ? info->src_addr : NULL;
}

static inline void ppi_rdm_enlist(struct ppi_list *list, struct ppi_list *node)
{
    if (!ppi_is_listed(node))
        ppi_list_append(list, node);
}

/* choice.c. Sets `rail->offer`. */
pp_status ppi_rdm_select_offer(struct ppi_rdm_rail *rail, bool is_on_one_host);

/* endpoint.c. Opening one that is open only adds receives for new links. Closing stops every
 * transfer, and fails what the links have posted. */
pp_status ppi_rdm_open_endpoint(struct ppi_rdm_rail *rail, struct ppi_error *error);
void ppi_rdm_close_endpoint(struct ppi_rdm_rail *rail);

/* exposure.c */
pp_status ppi_rdm_register(struct ppi_rail *base, void *data, size_t size, unsigned rights,
                           struct ppi_registration *exposure, struct ppi_error *error);
void ppi_rdm_deregister(struct ppi_rail *base, struct ppi_registration *exposure);
/* Ends the registrations. The core conceals the exposures later. */
void ppi_rdm_revoke_registrations(struct ppi_rdm_rail *rail);

/* control_socket.c */
pp_status ppi_rdm_listen(struct ppi_rdm_rail *rail);
/* Returns false if the control socket is closed, or has no room. */
bool ppi_rdm_send_note(struct ppi_rdm_link *link, enum ppi_rdm_control_type type);
/* Ends a link whose control socket has failed with this errno. */
void ppi_rdm_fail_socket(struct ppi_rdm_link *link, int error);
void ppi_rdm_serve_sockets(struct ppi_rdm_rail *rail);

/* handshake.c */
pp_status ppi_rdm_connect(struct ppi_rail *base, const void *address, const struct ppi_hello *hello,
                          struct ppi_link **made, struct ppi_error *error);
void ppi_rdm_advance_connector(struct ppi_rdm_link *link);
bool ppi_rdm_host_has_answered(const struct ppi_link *link);
/* The handler of the rail's listener. */
void ppi_rdm_take_request(void *user, struct ppi_incoming *incoming,
                          const struct ppi_message *message);
void ppi_rdm_accept(struct ppi_link *accepted);

/* link.c */
struct ppi_rdm_link *ppi_rdm_link_new(struct ppi_rdm_rail *rail, const struct ppi_link_auth *auth,
                                      bool is_connector);
struct ppi_rdm_contact *ppi_rdm_contact_of(const struct ppi_rdm_link *link);
void ppi_rdm_report(struct ppi_rdm_link *link, enum ppi_change_kind change);
/* Ends a link. `change` is one of the three changes that do so, and `reason` is copied. */
void ppi_rdm_end(struct ppi_rdm_link *link, enum ppi_change_kind change, const char *reason);
void ppi_rdm_come_up_if_probed(struct ppi_rdm_link *link);
void ppi_rdm_close(struct ppi_link *closed);
bool ppi_rdm_next_change(struct ppi_rail *base, struct ppi_change *change);

/* audit.c */
void ppi_rdm_take_note(struct ppi_rdm_link *link, uint32_t type, uint32_t sequence);
void ppi_rdm_check_for_loss(struct ppi_rdm_rail *rail);

/* send.c */
enum ppi_outcome ppi_rdm_send(struct ppi_link *base, const void *frame, size_t size,
                              struct ppi_operation *operation);
enum ppi_outcome ppi_rdm_write(struct ppi_link *base, const struct ppi_transfer *transfer,
                               struct ppi_operation *operation);
void ppi_rdm_queue_probe(struct ppi_rdm_link *link);
void ppi_rdm_send_pending(struct ppi_rdm_rail *rail);
/* `error` is 0 or libfabric's. */
void ppi_rdm_take_completion(struct ppi_rdm_rail *rail, struct ppi_ofi_context *context, int error);
/* Fails what the link has posted, which libfabric must be done with. */
void ppi_rdm_fail_posts(struct ppi_rdm_link *link);

/* receive.c. Gathering reads the queue, and returns whether there was anything in it. */
bool ppi_rdm_read_completions(struct ppi_rdm_rail *rail);
int ppi_rdm_poll(struct ppi_rail *base, struct ppi_event *events, int most);
pp_status ppi_rdm_add_receives(struct ppi_rdm_rail *rail, struct ppi_error *error);
void ppi_rdm_drop_receives(struct ppi_rdm_rail *rail);
void ppi_rdm_post_receives(struct ppi_rdm_rail *rail);
void ppi_rdm_release(struct ppi_rail *base);

/* sleep.c */
pp_status ppi_rdm_open_waits(struct ppi_rdm_rail *rail);
/* `owner` is a link, the address of `rail->listener`, or NULL for what only wakes a sleeper. */
bool ppi_rdm_watch(const struct ppi_rdm_rail *rail, int operation, int fd, uint32_t events,
                   void *owner);
/* Sets `wait_fd`, if the open endpoint has one that will do. */
void ppi_rdm_watch_completion_queue(struct ppi_rdm_rail *rail);
void ppi_rdm_wake_peer_after_pause(struct ppi_rdm_link *link, uint64_t began);
bool ppi_rdm_arm(struct ppi_rail *base);

#endif
