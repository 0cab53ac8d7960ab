/* The records that core/link/ keeps in each lane and in each peer. */
#pragma once

#include "base/list.h"
#include "base/timer.h"
#include "core/interfaces/provider.h"
#include <stdatomic.h>

/* The write position in the frame that is being filled for one rank. A run is the frame's last
 * record, while more bodies of the same action and size may join that record. The lane keeps these
 * in an array, outside the peers, because each pointer that pp_send follows costs it a third more.
 * Owner: core/link/burst. */
struct ppi_run {
    uint8_t *cursor;
    uint8_t *join_below; /* A body may join while the cursor is below this. NULL if none may. */
    size_t size;
    uint32_t stride;
    pp_action action;
};

/* The open frame, which the parcels of a burst are filling.
 * Owner: core/link/burst. */
struct ppi_burst {
    struct ppi_frame *frame;   /* If this is NULL, so are the pointers into the frame. */
    uint8_t *end;              /* The end of the frame's buffer. */
    struct ppi_run *run;       /* The lane's entry for this rank. */
    struct ppi_record *record; /* The run's record, or NULL if there is no run. */
    unsigned timed_parcels;    /* How many more parcels check the clock for a pause. */
    uint64_t tick;             /* The coarse clock when the burst's first frame was opened. */
    uint64_t number;           /* The lane's burst in which a parcel last left at once. */
    /* The rest does not change while the job runs. */
    uint32_t longest; /* The size of the burst's longest frames. */
    bool coalesces;
};

/* The content of a BYPASS control message. */
struct ppi_bypass_state {
    uint32_t credit;
    bool is_open, is_throttling;
};

/* Whole frames for one peer, from when they are queued until they are acknowledged.
 * Owner: core/link/outbox, core/link/bypass. */
struct ppi_outbox {
    struct ppi_link *link; /* The link that carries frames, or NULL if none is up. */
    uint32_t sequence;     /* The sequence number of the next new frame. */
    uint32_t acknowledged; /* The peer has all frames before this sequence number. */
    /* Running totals in credits: of the frames queued, of the frames sent, and of the peer's grant.
     */
    uint32_t queued, spent, credit;
    uint32_t overtaking; /* The cost that had left ahead of the frames that a loss discarded. */
    uint64_t unacknowledged_bytes, control_bytes; /* The second counts those yet to be sent. */
    struct ppi_list retransmit, control, parcels; /* These queues are sent in this order. */
    struct ppi_list unacknowledged;
    struct ppi_list express;        /* The frames in `parcels` that have express records. */
    unsigned collective_frames;     /* How many express frames have a collective message. */
    uint32_t flush_to;              /* The sequence number that follows the last ACK_REQUEST. */
    struct ppi_bypass_state bypass; /* The peer's last BYPASS message. */
    bool lacks_credit;
};

/* The receiving end of flow control: the frames that have come from one peer, and the
 * acknowledgement and the credit that the peer has been sent.
 * Owner: core/link/credits. */
struct ppi_credits {
    uint32_t source, window; /* The source is what this end's headers give as theirs. */
    uint32_t expected;       /* The sequence number of the peer's next frame. */
    uint32_t received;       /* The total cost of the frames that have been read. */
    uint32_t postponed;      /* The cost of the frames that have come but are still unread. */
    uint32_t held;           /* Credits withheld for parcels that are not handled yet. */
    uint32_t acknowledged, granted; /* The acknowledgement and the credit that were last sent. */
    bool ack_due;                   /* The peer needs an acknowledgement, however little is new. */
    bool has_opened_bypass;
    struct ppi_bypass_state bypass; /* This rank's last BYPASS message. */
};

/* The bytes that wait to reach one peer, which decide whether its calls are handled.
 * Owner: core/link/throttle. */
struct ppi_throttle {
    uint64_t reply_bytes;
    _Atomic uint64_t relayed_bytes; /* Replies that other lanes have left for this lane to send. */
    uint64_t copied_bytes;          /* Copies that wait for their rendezvous, replies or not. */
    bool is_holding_calls;
};

/* The last of each kind of traffic with a peer. */
struct ppi_traffic_position {
    uint32_t cost, sequence, offer, access;
};

/* What a client had taken when a blocking call last checked.
 * Owner: core/link/client_watch. */
struct ppi_client_progress {
    uint64_t next_check;
    uint32_t departed, acknowledged;
    bool has_transfer_advanced;
    unsigned idle_checks;
    /* While calls wait for this client alone, only traffic up to `awaited` is progress. Later
     * traffic may be replies to the client's own calls, which could go on for ever. */
    unsigned waiters;
    struct ppi_traffic_position awaited;
};

/* The peers of a lane whose unacknowledged frames are worth freeing once their traffic stops.
 * Owner: core/link/trimming. */
struct ppi_trimming {
    struct ppi_list peers;
    struct ppi_timer timer;
    /* How many more peers have gone idle than have begun to send, since the last check. */
    unsigned gone_idle;
};

/* Owner: core/link/trimming. */
struct ppi_trimming_entry {
    struct ppi_list node;
    bool has_sent;  /* Since the last check. */
    bool has_asked; /* For an acknowledgement, which has yet to come. */
};
