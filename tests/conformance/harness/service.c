/* The actions and steps that tests of connected peers share. */
#include "service.h"

#include <unistd.h>

struct comings_and_goings seen;
pp_action echoer, tally, keeper, lend;
atomic_int tallied;
const pp_parcel *kept;
pp_remote lent;

static void note_connect(pp_port *lane, int peer, void *user)
{
    assert_ptr_equal(lane, pp_lane(lane, 0));
    assert_ptr_equal(user, &seen);
    assert_true(peer >= pp_size(lane));
    seen.last_connected = peer;
    seen.connected++;
}

static void note_loss(UNUSED pp_port *lane, int peer, UNUSED void *user)
{
    snprintf(seen.reason, sizeof seen.reason, "%s", pp_last_error());
    seen.last_lost = peer;
    seen.lost++;
}

/* The caller may have died since it called. */
static void allow_loss(pp_status status)
{
    if (status != PP_ERR_PEER_LOST)
        ok(status);
}

HANDLER(on_echo)
{
    allow_loss(pp_reply(lane, parcel, parcel->data, parcel->size));
}

HANDLER(on_tally)
{
    check_pattern(parcel->data, parcel->size, parcel->size);
    tallied++;
}

HANDLER(on_keep)
{
    ok(pp_keep(lane, parcel, &kept));
}

HANDLER(on_lend)
{
    allow_loss(pp_reply(lane, parcel, &lent, sizeof lent));
}

void register_service(void)
{
    echoer = action_named("echo", on_echo);
    tally = action_named("tally", on_tally);
    keeper = action_named("keep", on_keep);
    lend = action_named("lend", on_lend);
    pp_on_peer_lost(port, note_loss, NULL);
}

void start_alone(void)
{
    register_service();
    ok(pp_start_with(port, 0, 1, exchange_outside, NULL));
}

void reopen(const char *settings)
{
    close_port();
    ok(pp_open(settings, &port));
}

static void listen_on(long number)
{
    char where[32];
    snprintf(where, sizeof where, "127.0.0.1:%ld", number);
    ok(pp_listen(port, where, note_connect, &seen));
    shared[FIRST_PORT + rank] = strtol(strrchr(pp_address(port), ':') + 1, NULL, 10);
}

void listen_here(void)
{
    listen_on(shared[FIRST_PORT + rank]);
}

void listen_on_lasting_port(void)
{
    enum { FIRST = 24000, COUNT = 8000 };
    listen_on(FIRST + getpid() % COUNT);
}

const char *address_of(int listener)
{
    static char address[32];
    while (HERE("await a listener"), shared[FIRST_PORT + listener] == 0)
        pause_ms(1);
    snprintf(address, sizeof address, "127.0.0.1:%ld", (long)shared[FIRST_PORT + listener]);
    return address;
}

pp_status try_connect(const char *address, int timeout_ms, int *peer)
{
    struct outcome outcome = {0};
    return outcome_of(port, pp_connect(port, address, timeout_ms, peer, noting(&outcome)),
                      &outcome);
}

int connect_to(int listener)
{
    int peer = -1;
    ok(try_connect(address_of(listener), -1, &peer));
    assert_true(peer >= pp_size(port));
    return peer;
}

void disconnect(int peer, int timeout_ms)
{
    struct outcome outcome = {0};
    ok(outcome_of(port, pp_disconnect(port, peer, timeout_ms, noting(&outcome)), &outcome));
}

void send_tally(pp_port *lane, int peer, size_t size)
{
    uint8_t *bytes = allocate(size + 1);
    fill_pattern(bytes, size, size);
    ok(pp_send(lane, peer, tally, bytes, size));
    free(bytes);
}

void note_reply(pp_port *lane, const pp_parcel *reply, void *user)
{
    const pp_done done = noting(user);
    done.call(lane, reply->status, done.user);
}

HANDLER(check_echo)
{
    if (parcel->status == PP_OK)
        check_pattern(parcel->data, parcel->size, parcel->size);
    note_reply(lane, parcel, user);
}

pp_status echo_on(pp_port *lane, int peer, size_t size)
{
    struct outcome outcome = {0};
    uint8_t *bytes = allocate(size + 1);
    fill_pattern(bytes, size, size);
    const pp_status status = outcome_of(
        lane, pp_call(lane, peer, echoer, bytes, size, -1, check_echo, &outcome, NULL), &outcome);
    free(bytes);
    return status;
}

static pp_remote borrowed;

HANDLER(take_remote)
{
    ok(parcel->status);
    memcpy(&borrowed, parcel->data, sizeof borrowed);
    note_reply(lane, parcel, user);
}

pp_remote borrow(int peer)
{
    struct outcome outcome = {0};
    ok(outcome_of(port, pp_call(port, peer, lend, NULL, 0, -1, take_remote, &outcome, NULL),
                  &outcome));
    return borrowed;
}
