/* Operation n of a kind uses buffer n % BUFFERS, and fills it with a byte that follows from n. */
#include "ledger.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define expect(condition) ((condition) ? (void)0 : ledger_fail(#condition, "it is not so"))
#define expect_ok(call) ((call) == PP_OK ? (void)0 : ledger_fail(#call, pp_last_error()))

enum { BUFFERS = 4, BURST_LENGTH = 40, SMALL = 200, POISON = 0xee, CONSTANT = 0xcc };

/* Each is BUFFERS large buffers. A peer may reach the first three. */
enum area { PUT_TO, SIGNAL_TO, GET_FROM, PARCEL_TO, GET_TO, PARCEL_FROM, PUT_FROM, SIGNAL_FROM };
enum { AREAS = SIGNAL_FROM + 1 };

struct books {
    uint64_t parcels, rendezvous, calls, puts, gets, signals, bare_signals, adds;
};

/* What `done` is to check and poison. */
struct transfer {
    struct ledger *ledger;
    uint8_t *buffer;
    uint8_t fill;
};

struct ledger {
    pp_port *port;
    pp_action parcel_action, call_action;
    size_t size;
    uint8_t *memory; /* The areas, and then the word for atomics. */
    int next;
    pp_remote mine, theirs;
    struct books sent, taken;
    struct transfer transfers[AREAS];
    uint64_t previous;
    int awaited;
};

static size_t offset_of(const struct ledger *ledger, unsigned area, uint64_t number)
{
    return ((size_t)area * BUFFERS + number % BUFFERS) * ledger->size;
}

static uint8_t *buffer_of(const struct ledger *ledger, enum area area, uint64_t number)
{
    return ledger->memory + offset_of(ledger, area, number);
}

static uint8_t fill_of(uint64_t number)
{
    return (uint8_t)(number % 199);
}

static bool is_filled(const struct ledger *ledger, const uint8_t *buffer, uint8_t fill)
{
    return buffer[0] == fill && memcmp(buffer, buffer + 1, ledger->size - 1) == 0;
}

static void check_and_poison(const struct ledger *ledger, uint8_t *buffer, uint8_t fill)
{
    expect(is_filled(ledger, buffer, fill));
    memset(buffer, POISON, ledger->size);
}

static uint64_t number_in(const pp_parcel *parcel)
{
    uint64_t number;
    expect_ok(parcel->status);
    memcpy(&number, parcel->data, sizeof number);
    return number;
}

static pp_status place(pp_port *port, const pp_parcel *parcel, pp_chunk *chunks, void **context,
                       void *user)
{
    (void)port, (void)context;
    struct ledger *ledger = user;
    chunks[0].data = buffer_of(ledger, PARCEL_TO, ((const uint64_t *)parcel->data)[1]);
    expect(is_filled(ledger, chunks[0].data, POISON));
    return PP_OK;
}

static void on_parcel(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port;
    struct ledger *ledger = user;
    expect(number_in(parcel) == ledger->taken.parcels++);
    if (parcel->chunk_count > 0)
        check_and_poison(ledger, (void *)parcel->chunks[0].data,
                         fill_of(ledger->taken.rendezvous++));
}

static void on_call(pp_port *port, const pp_parcel *request, void *user)
{
    struct ledger *ledger = user;
    expect(number_in(request) == ledger->taken.calls++);
    expect_ok(pp_reply(port, request, request->data, request->size));
}

static void on_reply(pp_port *port, const pp_parcel *reply, void *user)
{
    (void)port;
    struct ledger *ledger = user;
    expect(number_in(reply) + 1 == ledger->sent.calls && ledger->awaited-- > 0);
}

/* The value is 0 for a bare signal. */
static void on_signal(pp_port *port, int source, uint64_t value, void *user)
{
    (void)port, (void)source;
    struct ledger *ledger = user;
    if (value == 0) {
        ledger->taken.bare_signals++;
        return;
    }
    const uint64_t number = ledger->taken.signals++;
    expect(value == 1U + fill_of(number));
    check_and_poison(ledger, buffer_of(ledger, SIGNAL_TO, number), fill_of(number));
    expect(is_filled(ledger, buffer_of(ledger, SIGNAL_TO, number + 2), POISON));
}

static void on_transferred(pp_port *port, pp_status status, void *user)
{
    (void)port;
    struct transfer *transfer = user;
    expect_ok(status);
    check_and_poison(transfer->ledger, transfer->buffer, transfer->fill);
    transfer->ledger->awaited--;
}

static void on_added(pp_port *port, pp_status status, void *user)
{
    (void)port;
    struct ledger *ledger = user;
    expect_ok(status);
    expect(ledger->previous == ledger->sent.adds++);
    ledger->awaited--;
}

struct ledger *ledger_open(pp_port *port, size_t size)
{
    struct ledger *ledger = malloc(sizeof *ledger);
    uint8_t *memory = calloc(1, size * AREAS * BUFFERS + sizeof(uint64_t));
    expect(ledger && memory);
    *ledger = (struct ledger){.port = port, .size = size, .memory = memory};
    memset(memory, POISON, size * AREAS * BUFFERS);
    memset(buffer_of(ledger, GET_FROM, 0), CONSTANT, size);
    expect_ok(pp_register(port, "parcel", on_parcel, ledger, &ledger->parcel_action));
    expect_ok(pp_register(port, "call", on_call, ledger, &ledger->call_action));
    expect_ok(pp_set_placer(port, ledger->parcel_action, place));
    return ledger;
}

/* Replaces what this rank gives by what another has given. */
static void fetch_from(const struct ledger *ledger, int rank, void *value, size_t size)
{
    uint8_t *everyones = calloc((size_t)pp_size(ledger->port), size);
    expect(everyones);
    expect_ok(pp_allgather(ledger->port, value, everyones, size));
    memcpy(value, everyones + (size_t)rank * size, size);
    free(everyones);
}

void ledger_join(struct ledger *ledger)
{
    pp_port *port = ledger->port;
    ledger->next = (pp_rank(port) + 1) % pp_size(port);
    expect_ok(pp_expose(port, ledger->memory, offset_of(ledger, AREAS, 0) + sizeof(uint64_t),
                        PP_READ | PP_WRITE, on_signal, ledger, &ledger->mine));
    ledger->theirs = ledger->mine;
    fetch_from(ledger, ledger->next, &ledger->theirs, sizeof ledger->theirs);
}

static struct transfer *lend(struct ledger *ledger, enum area area, uint64_t number)
{
    struct transfer *transfer = &ledger->transfers[area];
    *transfer = (struct transfer){ledger, buffer_of(ledger, area, number),
                                  area == GET_TO ? CONSTANT : fill_of(number)};
    expect(is_filled(ledger, transfer->buffer, POISON));
    if (area != GET_TO)
        memset(transfer->buffer, transfer->fill, ledger->size);
    ledger->awaited++;
    return transfer;
}

static void send_parcels(struct ledger *ledger, unsigned traffic)
{
    pp_port *port = ledger->port;
    struct books *sent = &ledger->sent;
    if (traffic & RENDEZVOUS) {
        const uint64_t body[] = {sent->parcels++, sent->rendezvous++};
        struct transfer *transfer = lend(ledger, PARCEL_FROM, body[1]);
        expect_ok(pp_post(port, ledger->next, ledger->parcel_action, body, sizeof body,
                          &(pp_chunk){transfer->buffer, ledger->size}, 1,
                          (pp_done){on_transferred, transfer}));
    }
    for (int i = 0; traffic & BURST && i < BURST_LENGTH; i++)
        expect_ok(pp_send(port, ledger->next, ledger->parcel_action,
                          (uint64_t[SMALL / sizeof(uint64_t)]){sent->parcels++}, SMALL));
    if (traffic & CALL) {
        ledger->awaited++;
        expect_ok(pp_call(port, ledger->next, ledger->call_action, &(uint64_t){sent->calls++},
                          sizeof(uint64_t), -1, on_reply, ledger, NULL));
    }
}

static void access_memory(struct ledger *ledger, unsigned traffic)
{
    pp_port *port = ledger->port;
    const pp_remote *theirs = &ledger->theirs;
    struct books *sent = &ledger->sent;
    if (traffic & PUT) {
        struct transfer *put = lend(ledger, PUT_FROM, sent->puts);
        expect_ok(pp_put(port, theirs, offset_of(ledger, PUT_TO, sent->puts++), put->buffer,
                         ledger->size, (pp_done){on_transferred, put}));
    }
    if (traffic & GET) {
        struct transfer *get = lend(ledger, GET_TO, sent->gets++);
        expect_ok(pp_get(port, theirs, offset_of(ledger, GET_FROM, 0), get->buffer, ledger->size,
                         (pp_done){on_transferred, get}));
    }
    if (traffic & SIGNAL) {
        struct transfer *put = lend(ledger, SIGNAL_FROM, sent->signals);
        expect_ok(pp_put_signal(port, theirs, offset_of(ledger, SIGNAL_TO, sent->signals++),
                                put->buffer, ledger->size, 1U + put->fill,
                                (pp_done){on_transferred, put}));
    }
    if (traffic & BARE_SIGNAL) {
        sent->bare_signals++;
        expect_ok(pp_put_signal(port, theirs, 0, NULL, 0, 0, (pp_done){0}));
    }
    if (traffic & ATOMIC) {
        ledger->awaited++;
        expect_ok(pp_atomic(port, theirs, offset_of(ledger, AREAS, 0), PP_ATOMIC_ADD, 1, 0,
                            &ledger->previous, (pp_done){on_added, ledger}));
    }
}

void ledger_round(struct ledger *ledger, unsigned traffic)
{
    send_parcels(ledger, traffic);
    access_memory(ledger, traffic);
    while (ledger->awaited > 0)
        expect_ok(pp_wait(ledger->port, -1));
}

uint64_t ledger_sent(const struct ledger *ledger)
{
    return ledger->sent.parcels + ledger->sent.signals + ledger->sent.bare_signals;
}

uint64_t ledger_taken(const struct ledger *ledger)
{
    return ledger->taken.parcels + ledger->taken.signals + ledger->taken.bare_signals;
}

void ledger_close(struct ledger *ledger)
{
    pp_port *port = ledger->port;
    expect_ok(pp_quiesce(port));
    struct books sent = ledger->sent, *taken = &ledger->taken;
    fetch_from(ledger, (pp_rank(port) + pp_size(port) - 1) % pp_size(port), &sent, sizeof sent);
    expect_ok(pp_withdraw(port, &ledger->mine));
    memcpy(&taken->adds, ledger->memory + offset_of(ledger, AREAS, 0), sizeof taken->adds);
    taken->puts = sent.puts;
    taken->gets = sent.gets;
    expect(memcmp(taken, &sent, sizeof sent) == 0);

    for (uint64_t age = 1; age <= BUFFERS && age <= sent.puts; age++)
        check_and_poison(ledger, buffer_of(ledger, PUT_TO, sent.puts - age),
                         fill_of(sent.puts - age));
    check_and_poison(ledger, buffer_of(ledger, GET_FROM, 0), CONSTANT);
    for (unsigned i = 0; i < AREAS * BUFFERS; i++)
        expect(is_filled(ledger, buffer_of(ledger, i / BUFFERS, i), POISON));
    free(ledger->memory);
    free(ledger);
}
