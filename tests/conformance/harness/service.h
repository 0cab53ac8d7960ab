/* For tests of connected peers. The test's processes keep their `rank`, but each starts a job of
 * its own, so they meet only through pp_listen and pp_connect. */
#pragma once

#include "region.h"

/* The last of the `shared` counters hold the ports that the ranks listen on. */
enum { MOST_LISTENERS = 4, FIRST_PORT = MAX_RANKS - MOST_LISTENERS };

/* The numbers that the connect handler and the loss handler were last given, and how often. */
struct comings_and_goings {
    atomic_int connected, last_connected, lost, last_lost;
    char reason[256]; /* Of the last loss. */
};
extern struct comings_and_goings seen;

/* Registers the actions below, and starts `port` as a job of one. */
void start_alone(void);
/* Only the first half of that. */
void register_service(void);
/* Closes `port`, and opens it again with these settings. */
void reopen(const char *settings);

/* Listens on loopback: at the port that this rank has had before, or else at any. */
void listen_here(void);
/* For a rank that listens again after a close. Its port is then below the ephemeral ports, so that
 * the kernel gives it to no other socket meanwhile. */
void listen_on_lasting_port(void);
/* Waits until that rank has listened. The text lasts until the next call. */
const char *address_of(int listener);
pp_status try_connect(const char *address, int timeout_ms, int *peer);
int connect_to(int listener);
void disconnect(int peer, int timeout_ms);

/* `echoer` replies with the request's bytes, and `tally` counts its parcels, which hold a pattern
 * whose seed is their size. `keeper` keeps its call in `kept`, and `lend` replies with `lent`. */
extern pp_action echoer, tally, keeper, lend;
extern atomic_int tallied;
extern const pp_parcel *kept;
extern pp_remote lent;
void send_tally(pp_port *lane, int peer, size_t size);
/* Returns the call's status, and checks the reply if there is one. */
pp_status echo_on(pp_port *lane, int peer, size_t size);
pp_remote borrow(int peer);
/* An `on_reply` whose `user` is a struct outcome. */
void note_reply(pp_port *lane, const pp_parcel *reply, void *user);
