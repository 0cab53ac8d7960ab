/* Pairs of real shm, tcp and ofi:NAME rails, driven as the core would drive them. */
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "providers/common/descriptor.h"
#include "providers/ofi/common/address.h"
#include "tests/test.h"

enum { CALLER, ANSWERER, PATIENCE = 20000 };

extern const struct ppi_provider ppi_shm_provider, ppi_tcp_provider, ppi_ofi_provider;

struct pair {
    const struct ppi_provider *provider;
    struct ppi_rail *rails[2];
    struct ppi_link *links[2];
    bool is_up[2];
    bool has_ended[2];
    int requests, frames, operations, landings;
};

static struct ppi_route *const any_route = (struct ppi_route *)&any_route;
static struct ppi_operation *const any_operation = (struct ppi_operation *)&any_operation;

static void open_rail(struct pair *pair, int side, uint8_t token)
{
    static struct ppi_settings settings;
    ppi_settings_init(&settings);
    strcpy(settings.providers.ofi_name, "tcp;ofi_rxm");
    const struct ppi_rail_config config = {&settings, .token = {{token}}, side, .size = 2,
                                           .local_ranks = 2};
    if (ppi_rail_open(pair->provider, &config, &pair->rails[side]) != PP_OK)
        fail_msg("%s", pp_last_error());
}

static void close_link(struct pair *pair, int side)
{
    if (pair->links[side])
        pair->rails[side]->ops->close(pair->links[side]);
    pair->links[side] = NULL;
}

static void step(struct pair *pair, int side)
{
    struct ppi_rail *rail = pair->rails[side];
    for (struct ppi_change change; rail->ops->next_change(rail, &change);) {
        if (change.kind == PPI_LINK_REQUESTED) {
            pair->requests++;
            pair->links[side] = change.link;
            change.link->route = any_route;
            rail->ops->accept(change.link);
        } else if (change.kind == PPI_LINK_UP) {
            pair->is_up[side] = true;
        } else {
            pair->has_ended[side] = true;
            close_link(pair, side);
        }
    }
    struct ppi_event events[8];
    int count = rail->ops->poll(rail, events, 8);
    for (int i = 0; i < count; i++) {
        pair->frames += events[i].kind == PPI_EVENT_FRAME;
        pair->landings += events[i].kind == PPI_EVENT_LANDED;
        pair->operations += events[i].kind == PPI_EVENT_DONE || events[i].kind == PPI_EVENT_FAILED;
    }
    if (count > 0)
        rail->ops->release(rail);
}

#define run_until(pair, condition)                                 \
    for (int tries = 0; !(condition); tries++, poll(NULL, 0, 1)) { \
        assert_true(tries < PATIENCE);                             \
        step(pair, CALLER);                                        \
        step(pair, ANSWERER);                                      \
    }

static void call(struct pair *pair, uint8_t callers_token)
{
    open_rail(pair, CALLER, callers_token);
    if (!pair->rails[ANSWERER])
        open_rail(pair, ANSWERER, 1);
    struct ppi_rail *rail = pair->rails[CALLER];
    const struct ppi_hello hello = {.source = CALLER, .target = ANSWERER, .epoch = 3};
    assert_int_equal(rail->ops->connect(rail, pair->rails[ANSWERER]->address, &hello, NULL,
                                        &pair->links[CALLER], &(struct ppi_error){""}),
                     PP_OK);
    pair->links[CALLER]->route = any_route;
    run_until(pair, pair->has_ended[CALLER] || (pair->is_up[CALLER] && pair->is_up[ANSWERER]));
}

static int close_pair(void **state)
{
    struct pair *pair = *state;
    for (int side = 0; side < 2; side++)
        if (pair->rails[side]) {
            close_link(pair, side);
            pair->rails[side]->ops->destroy(pair->rails[side]);
        }
    return 0;
}

static void a_caller_with_another_token_is_turned_away(void **state)
{
    struct pair *pair = *state;
    call(pair, 2);
    assert_int_equal(pair->requests, 0);
    assert_false(pair->is_up[CALLER]);
}

static void what_was_sent_before_a_close_still_arrives_and_then_the_end(void **state)
{
    struct pair *pair = *state;
    call(pair, 1);
    for (int i = 0; i < 20; i++)
        assert_int_equal(pair->rails[CALLER]->ops->send(pair->links[CALLER],
                                                        &(struct ppi_header){0},
                                                        sizeof(struct ppi_header), NULL),
                         PPI_COPIED);
    close_link(pair, CALLER);
    run_until(pair, pair->has_ended[ANSWERER] && pair->frames == 20);
}

static void after_a_close_a_write_is_reported_once_and_touches_nothing(void **state)
{
    enum { SIZE = 32 * PPI_MIB };
    struct pair *pair = *state;
    call(pair, 1);
    uint8_t *from = memset(malloc(SIZE), 1, SIZE), *to = calloc(1, SIZE);
    struct ppi_rail *target = pair->rails[ANSWERER];
    struct ppi_registration registration;
    assert_int_equal(target->ops->register_memory(target, to, SIZE, PP_WRITE, &registration,
                                                  &(struct ppi_error){""}),
                     PP_OK);
    const struct ppi_transfer transfer = {from, SIZE, registration.address, registration.key,
                                          .tag = 7};
    assert_int_equal(pair->rails[CALLER]->ops->write(pair->links[CALLER], &transfer, any_operation),
                     PPI_POSTED);

    close_link(pair, ANSWERER);
    run_until(pair, pair->has_ended[CALLER] && pair->operations > 0);
    for (int i = 0; i < 10; i++)
        step(pair, i % 2);
    assert_int_equal(pair->operations, 1);
    assert_int_equal(pair->landings, 0);
    assert_null(memchr(to, 1, SIZE));
    target->ops->deregister_memory(target, &registration);
    free(from);
    free(to);
}

static void scans_requests_and_silence_at_the_port_delay_no_link(void **state)
{
    static const char *const words[] = {
        "", "GET / HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n", "\3"};
    struct pair *pair = *state;
    open_rail(pair, ANSWERER, 1);
    const struct ppi_tcp_address *address = pair->rails[ANSWERER]->address;
    const union ppi_endpoint port = ppi_endpoint_make(ppi_ip_loopback(), address->port);
    int stray_clients[3];
    for (int i = 0; i < 3; i++) {
        stray_clients[i] = socket(AF_INET, SOCK_STREAM, 0);
        assert_int_equal(connect(stray_clients[i], &port.any, ppi_endpoint_size(&port)), 0);
        assert_int_equal(write(stray_clients[i], words[i], strlen(words[i])), strlen(words[i]));
    }
    call(pair, 1);
    assert_true(pair->is_up[CALLER]);
    assert_int_equal(pair->requests, 1);
    for (int i = 0; i < 3; i++)
        close(stray_clients[i]);
}

/* What a connector sent, as the packets of a SOCK_SEQPACKET socket or as one piece of a stream. */
struct recording {
    int type;
    struct sockaddr_storage listener;
    socklen_t listener_size;
    size_t count;
    ssize_t sizes[4];
    uint8_t packets[4][256];
};

static int socket_option(int fd, int option)
{
    int value = -1;
    getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){sizeof value});
    return value;
}

/* This process's listener that has a connection waiting, or -1. */
static int find_busy_listener(void)
{
    for (int fd = 3; fd < 256; fd++)
        if (socket_option(fd, SO_ACCEPTCONN) == 1 && poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0))
            return fd;
    return -1;
}

/* Has the caller connect, and takes its greeting from the answerer's listener in the rail's place.
 */
static void record_greeting(struct pair *pair, struct recording *recording)
{
    struct ppi_rail *rail = pair->rails[CALLER];
    const struct ppi_hello hello = {.source = CALLER, .target = ANSWERER, .epoch = 3};
    assert_int_equal(rail->ops->connect(rail, pair->rails[ANSWERER]->address, &hello, NULL,
                                        &pair->links[CALLER], &(struct ppi_error){""}),
                     PP_OK);
    pair->links[CALLER]->route = any_route;
    int listener;
    for (int tries = 0; (listener = find_busy_listener()) < 0; tries++, poll(NULL, 0, 1)) {
        assert_true(tries < PATIENCE);
        step(pair, CALLER);
    }
    *recording = (struct recording){socket_option(listener, SO_TYPE),
                                    .listener_size = sizeof recording->listener};
    getsockname(listener, (struct sockaddr *)&recording->listener, &recording->listener_size);
    const int fd = accept(listener, NULL, NULL);
    for (size_t *at = &recording->count;
         *at < 4 &&
         (recording->sizes[*at] = recv(fd, recording->packets[*at], 256, MSG_DONTWAIT)) > 0;)
        ++*at;
    assert_true(recording->count > 0);
    close(fd);
    close_link(pair, CALLER);
}

/* Sends the recording to the answerer's listener. Returns whether the rail reported a request. */
static bool is_accepted(struct pair *pair, const struct recording *recording)
{
    const int fd = socket(recording->listener.ss_family, recording->type, 0),
              before = pair->requests;
    assert_int_equal(
        connect(fd, (const struct sockaddr *)&recording->listener, recording->listener_size), 0);
    for (size_t i = 0; i < recording->count; i++)
        assert_int_equal(send(fd, recording->packets[i], (size_t)recording->sizes[i], 0),
                         recording->sizes[i]);
    run_until(pair, pair->requests > before || poll(&(struct pollfd){fd, POLLRDHUP, 0}, 1, 0));
    close_link(pair, ANSWERER);
    close(fd);
    return pair->requests > before;
}

static void a_recorded_greeting_is_refused_once_it_or_a_later_one_was_used(void **state)
{
    struct pair *pair = *state;
    open_rail(pair, CALLER, 1);
    open_rail(pair, ANSWERER, 1);
    struct recording first, second, third;
    record_greeting(pair, &first);
    record_greeting(pair, &second);
    record_greeting(pair, &third);
    assert_true(is_accepted(pair, &first));
    assert_false(is_accepted(pair, &first));
    assert_true(is_accepted(pair, &third));
    assert_false(is_accepted(pair, &second));
}

static void a_recorded_greeting_is_refused_by_another_rail_of_its_target(void **state)
{
    struct pair *pair = *state;
    open_rail(pair, CALLER, 1);
    open_rail(pair, ANSWERER, 1);
    struct recording stray, own;
    record_greeting(pair, &stray);
    struct ppi_rail *intended = pair->rails[ANSWERER];
    open_rail(pair, ANSWERER, 1);
    intended->ops->destroy(intended);
    record_greeting(pair, &own);
    stray.listener = own.listener;
    assert_false(is_accepted(pair, &stray));
    assert_true(is_accepted(pair, &own));
}

static void *ask_often(void *context)
{
    const struct ppi_rail *rail = context;
    const uint64_t nobody[8] = {0};
    for (int i = 0; i < 5000; i++)
        if (rail->ops->reaches(rail, 1, nobody) || !rail->ops->reaches(rail, 0, rail->address))
            return context;
    return NULL;
}

static void ranks_that_ask_at_once_who_can_be_reached_get_the_truth(void **state)
{
    struct pair *pair = *state;
    open_rail(pair, CALLER, 1);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, ask_often, pair->rails[CALLER]), 0);
    void *ours = ask_often(pair->rails[CALLER]), *theirs;
    pthread_join(thread, &theirs);
    assert_true(!ours && !theirs);
}

#define TEST(name, which)                                           \
    {                                                               \
#name " on " #which, name, NULL, close_pair, &(struct pair) \
        {                                                           \
            .provider = &ppi_##which##_provider                     \
        }                                                           \
    }
#define ON_BOTH(name) TEST(name, shm), TEST(name, tcp)
#define ON_ALL(name) ON_BOTH(name), TEST(name, ofi)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(ranks_that_ask_at_once_who_can_be_reached_get_the_truth),
        TEST(scans_requests_and_silence_at_the_port_delay_no_link, tcp),
        ON_ALL(a_caller_with_another_token_is_turned_away),
        ON_ALL(a_recorded_greeting_is_refused_once_it_or_a_later_one_was_used),
        ON_ALL(a_recorded_greeting_is_refused_by_another_rail_of_its_target),
        ON_BOTH(what_was_sent_before_a_close_still_arrives_and_then_the_end),
        ON_BOTH(after_a_close_a_write_is_reported_once_and_touches_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
