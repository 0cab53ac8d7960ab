/* The types that the files of the `ofi:NAME` provider share. It runs on any libfabric provider,
 * with one FI_EP_RDM endpoint for each rail.
 *
 * Such an endpoint has no connections. It accepts messages from anyone, does not report that a peer
 * has ended, may lose messages silently, and may have no descriptor to sleep on. So a link here is
 * a stream of numbered messages, plus a TCP control socket that makes up for those gaps. */
#pragma once

#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>

#include "base/list.h"
#include "base/units.h"
#include "providers/common/descriptor.h"
#include "providers/ofi/common/connect_errors.h"
#include "providers/ofi/common/memory.h"
#include "providers/ofi/common/pacer.h"
#include "providers/ofi/common/queue.h"
#include "providers/ofi/common/registration_cache.h"
#include "providers/ofi/rdm/wire.h"
#include "system/net/connector.h"
#include "system/net/listener.h"

enum {
    /* This is rxm's eager limit, so a message can arrive with no more help from its sender. */
    PPI_RDM_MESSAGE_SIZE = 16 * PPI_KIB,
    PPI_RDM_BUFFERS = 32, /* How many buffers are added at a time. */
};

/* How often loss_check.c looks at the links that have messages unaccounted for. */
#define PPI_RDM_CHECK_PERIOD (10 * PPI_MILLISECOND)
/* After a pause this long, a sender wakes its peer. Until then, the peer still polls frequently. */
#define PPI_RDM_PAUSE (200 * PPI_MICROSECOND)

struct ppi_rdm_link {
    struct ppi_link link;
    struct ppi_channel control; /* Closed while the link is connecting, and once it has ended. */
    uint32_t note_body;         /* Of the note that is arriving on `control`. */
    struct ppi_rdm_peer *peer;
    fi_addr_t address;
    struct ppi_entry cookie; /* In the rail's `by_cookie`. */
    /* The sequence numbers of the next message to send, and of the next to deliver. */
    uint32_t sent, expected;
    struct ppi_list sends; /* The posted sends, in order. */
    unsigned send_count;
    struct ppi_pacer pacer, read_pacer;
    struct ppi_list writes;       /* The writes and reads that are posted, or have failed. */
    struct ppi_list landed;       /* Completed writes whose tags are still to be sent. */
    struct ppi_list out_of_order; /* Messages that arrived ahead of `expected`. */
    bool must_send_probe;
    bool needs_wake_up;
    uint64_t last_post;

    enum {
        PPI_RDM_CONNECTING, /* The connector has no answer yet. */
        PPI_RDM_REQUESTED,  /* The core has yet to accept the link. */
        PPI_RDM_PROBING,    /* The first message in each direction is under way. */
        PPI_RDM_UP,
        PPI_RDM_ENDING, /* The link is broken, but its last messages may still arrive. */
        PPI_RDM_ENDED,
    } state;
    struct ppi_link_auth auth;
    struct ppi_connector *connector; /* NULL unless the link is connecting. */
    struct ppi_rdm_answer remote;    /* On the listener's end, only its `endpoint` is set. */
    bool is_connector;
    bool was_up; /* The link has been up on the endpoint that is open now. */

    struct ppi_list rail_node, check_node, pending_node, changed_node;

    /* For loss_check.c: the sequence numbers in our last mark and in the peer's, and `sent` and
     * `expected` at the last check. */
    uint32_t marked, peer_marked, sent_before, expected_before;
    unsigned quiet_checks;
    uint64_t answers; /* How many PPI_RDM_ASK notes the peer has answered. */
    /* We await the answer to our PPI_RDM_ASK, and we owe the answer to the peer's. */
    bool is_asking, is_asked;

    enum ppi_change_kind change;
    char destination[256], reason[384];
};

/* What the rail knows of one lane of another process. On a service rail it is freed with its last
 * link, and otherwise with the rail. */
struct ppi_rdm_peer {
    struct ppi_entry entry;
    unsigned link_count;
    uint64_t opening; /* The rail's `openings` when `name` was inserted as `address`. */
    fi_addr_t address;
    char name[sizeof((struct ppi_rdm_endpoint_info *)NULL)->name];
};

struct ppi_rdm_rail {
    struct ppi_rail rail;
    /* These three are closed whenever the endpoint is, and reopened when a link next needs them. */
    struct ppi_ofi_domain domain;
    struct ppi_ofi_queue queue;
    struct ppi_ofi_buffers buffers;
    struct ppi_table peers, by_cookie;
    size_t inject_size, message_size;

    /* A receive moves through these four lists in order. `delivered` lasts until the core's
     * release. */
    struct ppi_list to_post, posted, arrived, delivered;
    /* The contexts whose operations are to be reported. */
    struct ppi_list finished;
    size_t receive_count, link_count;
    struct ppi_pacers pacers;

    /* All links, and those that need a loss check, have messages to send, or have a change to
     * report. */
    struct ppi_list links, to_check, pending, changed;
    struct ppi_list registrations;
    struct ppi_registration_cache cache;
    size_t posts_pending;

    /* For sleep.c. */
    int wait_fd, timer_fd; /* `wait_fd` is -1 if libfabric has no usable wait descriptor. */
    bool was_active, had_no_room, was_polled;
    uint64_t last_active, timer_due, next_check;

    struct ppi_listener listener;
    int fabric_listener; /* The claimed socket that the open endpoint listens on, or -1. */
    struct ppi_interfaces interfaces;

    struct fi_info *offer;
    struct fid_av *addresses;
    struct fid_eq *errors; /* NULL unless the provider needs an event queue: see endpoint.c. */
    const struct ppi_log *log;
    /* How many times the endpoint has been opened. */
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

/* Returns NULL if the provider's addresses are not IP addresses. */
static inline union ppi_endpoint *ppi_rdm_source_ip(const struct fi_info *info)
{
    bool is_ip = info->addr_format == FI_SOCKADDR_IN || info->addr_format == FI_SOCKADDR_IN6;
    return is_ip ? info->src_addr : NULL;
}

/* selection.c. The first two functions are the descriptor's. */
const char *ppi_rdm_detect(void);
pp_status ppi_rdm_select_devices(const struct ppi_rail_config *config, struct ppi_devices *devices);
/* Sets `rail->offer` to libfabric's offer for the rail's device. */
pp_status ppi_rdm_select_offer(struct ppi_rdm_rail *rail);

/* endpoint.c. If the endpoint is open already, opening only adds receives for new links. Closing
 * cancels every transfer, and fails what the links have posted. */
pp_status ppi_rdm_open_endpoint(struct ppi_rdm_rail *rail, struct ppi_error *error);
void ppi_rdm_close_endpoint(struct ppi_rdm_rail *rail);
/* Logs the errors of the provider's own operations. */
void ppi_rdm_log_errors(struct ppi_rdm_rail *rail);

/* registration.c */
pp_status ppi_rdm_register(struct ppi_rail *base, void *data, size_t size, unsigned rights,
                           struct ppi_registration *made, struct ppi_error *error);
void ppi_rdm_deregister(struct ppi_rail *base, struct ppi_registration *made);
void ppi_rdm_init_cache(struct ppi_rdm_rail *rail, const struct ppi_rail_config *config);
bool ppi_rdm_hold_buffer(struct ppi_rail *base, void *data, size_t size, struct ppi_hold *hold);
void ppi_rdm_drop_buffer(struct ppi_rail *base, struct ppi_hold *hold);
void ppi_rdm_sweep_buffers(struct ppi_rail *base);
/* Closes libfabric's registrations. The core still deregisters each of them later. */
void ppi_rdm_revoke_registrations(struct ppi_rdm_rail *rail);

/* control_socket.c */
pp_status ppi_rdm_listen(struct ppi_rdm_rail *rail);
void ppi_rdm_serve_sockets(struct ppi_rdm_rail *rail);

/* handshake.c */
pp_status ppi_rdm_connect(struct ppi_rail *base, const void *address, const struct ppi_hello *hello,
                          const void *key, struct ppi_link **made, struct ppi_error *error);
void ppi_rdm_advance_connector(struct ppi_rdm_link *link);
bool ppi_rdm_host_has_answered(const struct ppi_link *link);
/* The handler of the rail's listener. */
void ppi_rdm_take_request(void *user, struct ppi_incoming *incoming,
                          const struct ppi_message *message);
void ppi_rdm_accept(struct ppi_link *accepted);

/* link.c */
struct ppi_rdm_link *ppi_rdm_link_new(struct ppi_rdm_rail *rail, const struct ppi_link_auth *auth,
                                      bool is_connector);
void ppi_rdm_report(struct ppi_rdm_link *link, enum ppi_change_kind change);
/* Ends a link. `change` is one of the three changes that do so, and `reason` is copied. */
void ppi_rdm_end(struct ppi_rdm_link *link, enum ppi_change_kind change, const char *reason);
void ppi_rdm_come_up_if_probed(struct ppi_rdm_link *link);
/* Returns false if the control socket is closed, or has no room. */
bool ppi_rdm_send_note(struct ppi_rdm_link *link, enum ppi_rdm_control_type type);
/* Ends a link whose control socket has failed with this errno. */
void ppi_rdm_fail_socket(struct ppi_rdm_link *link, int error);
void ppi_rdm_close_control_socket(struct ppi_rdm_link *link);

/* close.c */
void ppi_rdm_close(struct ppi_link *closed);

/* loss_check.c */
void ppi_rdm_take_note(struct ppi_rdm_link *link, uint32_t type, uint32_t sequence);
void ppi_rdm_check_for_loss(struct ppi_rdm_rail *rail);

/* send.c */
enum ppi_outcome ppi_rdm_send(struct ppi_link *base, const void *frame, size_t size,
                              struct ppi_operation *operation);
enum ppi_outcome ppi_rdm_write(struct ppi_link *base, const struct ppi_transfer *transfer,
                               struct ppi_operation *operation);
enum ppi_outcome ppi_rdm_read(struct ppi_link *base, const struct ppi_transfer *transfer,
                              struct ppi_operation *operation);
void ppi_rdm_queue_probe(struct ppi_rdm_link *link);
void ppi_rdm_send_pending(struct ppi_rdm_rail *rail);
/* `error` is 0, or libfabric's error. */
void ppi_rdm_take_completion(struct ppi_rdm_rail *rail, struct ppi_ofi_context *context, int error);
/* Fails everything that the link has posted. libfabric must have finished with it. */
void ppi_rdm_fail_posts(struct ppi_rdm_link *link);

/* receive.c. The first function returns whether the completion queue had anything. */
bool ppi_rdm_read_completions(struct ppi_rdm_rail *rail);
int ppi_rdm_poll(struct ppi_rail *base, struct ppi_event *events, int most);
pp_status ppi_rdm_add_receives(struct ppi_rdm_rail *rail, struct ppi_error *error);
void ppi_rdm_drop_receives(struct ppi_rdm_rail *rail);
void ppi_rdm_post_receives(struct ppi_rdm_rail *rail);
void ppi_rdm_release(struct ppi_rail *base);

/* sleep.c */
pp_status ppi_rdm_open_waits(struct ppi_rdm_rail *rail);
/* Sets `wait_fd`, if the open completion queue has a usable descriptor. */
void ppi_rdm_watch_completion_queue(struct ppi_rdm_rail *rail);
bool ppi_rdm_arm(struct ppi_rail *base);
