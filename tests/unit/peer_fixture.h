/* One lane with one peer, on rails and a clock that the test scripts. The test plays the peer and
 * the network, and holds the lane's lock throughout. Each rail has one NIC pair with one route. */
#pragma once

#include "core/state/peer_routes.h"
#include "tests/test.h"

enum { WINDOW = 8, MOST_RAILS = 2, MOST_LINKS = 64, MOST_SENT = 256 };

struct scripted_link {
    struct ppi_link link;
    struct ppi_hello hello;
    bool is_accepted, is_closed;
};

/* The start of a frame that a link was given. */
struct sent_frame {
    const struct scripted_link *link;
    enum ppi_frame_kind kind;
    size_t size;
    struct ppi_header header;
    union {
        struct ppi_control control;
        struct {
            struct ppi_record record;
            char body;
        };
    };
};

extern struct fixture {
    pp_port *lane;
    struct ppi_peer *peer;
    uint64_t now;

    /* The test sets these. */
    bool is_full;        /* The links have no room. */
    bool posts_sends;    /* A send stays posted until fixture_complete_send. */
    bool is_host_silent; /* The peer's host answers no attempt to connect. */

    /* The rails and the clock record these. */
    uint64_t alarm;
    struct scripted_link links[MOST_LINKS];
    struct sent_frame sent[MOST_SENT];
    int link_count, sent_count;
} fixture;

/* Makes the lane, on which the test may then register actions. */
void fixture_open(int rail_count);
/* Makes this rank 0 or 1 of a running job of two, with a peer that has no link yet. */
void fixture_start(int rank);
/* A teardown function for cmocka. */
int fixture_close(void **state);
#define FIXTURE_TEST(test, setup) cmocka_unit_test_setup_teardown(test, setup, fixture_close)

/* Has all of the peer's modules make progress once. */
void fixture_progress(void);
/* Advances the clock, with the timers and the peer's progress after each millisecond. */
void fixture_wait(int milliseconds);

/* The link's rail reports a change. */
void fixture_report(struct scripted_link *link, enum ppi_change_kind kind);
/* The peer asks for a link on a route. Returns the link, which may have been declined. */
struct scripted_link *fixture_request(int route, uint32_t epoch, bool is_race);
/* Connects a route and brings its link up. Forgets all frames that were sent so far. */
struct scripted_link *fixture_connect(int route);
/* Reports the end of the one send that is posted. */
void fixture_complete_send(void);

/* Returns the last frame that began with a control message of this kind, or NULL. */
const struct sent_frame *fixture_last_control(enum ppi_control_kind kind);
