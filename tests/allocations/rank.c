/* Any call may fail. But what succeeds must be right, and what was begun must end once. */
#include "tests/allocations/rank.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include <parcelport.h>

#include "tests/allocations/watch.h"

/* With the settings of main.c, these take the three paths of a parcel. */
enum { SMALL = 8, EAGER = 10 << 10, LARGE = 96 << 10 };
enum { PARCELS = 6, CALLS = 2, VALUES = LARGE / sizeof(uint64_t) };

struct region {
    uint64_t word;
    uint8_t readable[LARGE], small[SMALL], large[LARGE], signalled[SMALL];
};

static pp_port *port;
static const struct part *part;
static struct report *report;
static pp_action plain, placed, echo;
static uint8_t pattern[LARGE], landing[LARGE], got_small[SMALL], got_large[LARGE];
/* One from pp_alloc and one of ordinary memory, as shm reaches them in different ways. */
static struct region *regions[2], ordinary;
static const pp_parcel *kept;
static int exchanges, pending, parcels, replies, signals;

#define check(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define works(call) (report->position = #call, note(call))
/* For a call that promises a callback. */
#define begins(call) (pending++, works(call) || (pending--, false))

static void fail(int line, const char *condition)
{
    fprintf(stderr, "%s:%d: rank %d: %s does not hold\n", __FILE__, line, part->rank, condition);
    abort();
}

static bool note(pp_status status)
{
    report->was_injected = watch_has_injected();
    if (status == PP_OK)
        return true;
    if (report->errors++ == 0)
        snprintf(report->first_error, sizeof report->first_error, "%s: %s", pp_strerror(status),
                 pp_last_error());
    report->blames_memory |= status == PP_ERR_MEMORY || strstr(pp_last_error(), "memory");
    return false;
}

static bool is_pattern(const void *bytes, size_t size)
{
    return size <= LARGE && memcmp(bytes, pattern, size) == 0;
}

/* ---- Callbacks ---- */

static void check_content(const pp_parcel *parcel)
{
    check(parcel->size > 0 && is_pattern(parcel->data, parcel->size));
    for (size_t i = 0; i < parcel->chunk_count; i++)
        check(is_pattern(parcel->chunks[i].data, parcel->chunks[i].size));
}

static void on_parcel(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)user;
    if (!note(parcel->status))
        return;
    check_content(parcel);
    parcels++;
    if (!kept)
        note(pp_keep(lane, parcel, &kept));
}

static pp_status place(pp_port *lane, const pp_parcel *parcel, pp_chunk *chunks, void **context,
                       void *user)
{
    (void)lane, (void)parcel, (void)context, (void)user;
    chunks[0].data = landing;
    return PP_OK;
}

static void on_request(pp_port *lane, const pp_parcel *request, void *user)
{
    (void)user;
    note(pp_reply(lane, request, request->data, request->size));
}

static void on_done(pp_port *lane, pp_status status, void *user)
{
    (void)lane, (void)user;
    note(status);
    check(pending-- > 0);
}

static void on_reply(pp_port *lane, const pp_parcel *reply, void *user)
{
    on_done(lane, reply->status, user);
    if (reply->status == PP_OK)
        check_content(reply);
    replies += reply->status == PP_OK;
}

static void on_got(pp_port *lane, pp_status status, void *bytes)
{
    on_done(lane, status, NULL);
    check(status != PP_OK || is_pattern(bytes, bytes == got_small ? SMALL : LARGE));
}

static void on_signal(pp_port *lane, int source, uint64_t value, void *region)
{
    (void)lane, (void)source;
    check(value == 1 && is_pattern(((struct region *)region)->signalled, SMALL));
    signals++;
}

static pp_status exchange(const void *mine, void *everyones, size_t size, void *user)
{
    (void)user;
    exchanges++;
    uint8_t *records = everyones;
    memcpy(records + (size_t)part->rank * size, mine, size);
    const bool is_swapped =
        send(part->exchange, mine, size, MSG_NOSIGNAL) == (ssize_t)size &&
        recv(part->exchange, records + !part->rank * size, size, MSG_WAITALL) == (ssize_t)size;
    return is_swapped ? PP_OK : PP_ERR_PEER_LOST;
}

/* ---- The steps. Each stops at its first error. ---- */

/* These need no other rank, and after a failure they can be tried again. */
#define insist(call) check(works(call) || works(call))

static void prepare(void)
{
    insist(pp_open(part->settings, &port));
    insist(pp_register(port, "plain", on_parcel, NULL, &plain));
    insist(pp_register(port, "placed", on_parcel, NULL, &placed));
    insist(pp_register(port, "echo", on_request, NULL, &echo));
    insist(pp_set_placer(port, placed, place));
    insist(pp_alloc(port, sizeof(struct region), (void **)&regions[0]));
    regions[1] = &ordinary;
}

static bool send_parcels(int peer)
{
    const pp_done done = {on_done, NULL};
    const pp_chunk chunks[] = {{pattern, LARGE}, {pattern, SMALL}};
    return works(pp_send(port, peer, plain, pattern, SMALL)) &&
           works(pp_send(port, peer, plain, pattern, EAGER)) &&
           works(pp_send(port, peer, plain, pattern, LARGE)) &&
           begins(pp_post(port, peer, plain, pattern, SMALL, chunks, 2, done)) &&
           begins(pp_post(port, peer, placed, pattern, SMALL, chunks, 1, done)) &&
           works(pp_send(port, peer, plain, pattern, SMALL)) &&
           begins(pp_call(port, peer, echo, pattern, SMALL, -1, on_reply, NULL, NULL)) &&
           begins(pp_call(port, peer, echo, pattern, LARGE, 1 << 30, on_reply, NULL, NULL)) &&
           works(pp_quiesce(port));
}

static bool access_region(const pp_remote *theirs)
{
#define AT(field) theirs, offsetof(struct region, field)
    const pp_done done = {on_done, NULL};
    memset(got_small, 0, SMALL);
    memset(got_large, 0, LARGE);
    return begins(pp_put(port, AT(large), pattern, LARGE, done)) &&
           works(pp_put(port, AT(small), pattern, SMALL, (pp_done){0})) &&
           begins(pp_get(port, AT(readable), got_small, SMALL, (pp_done){on_got, got_small})) &&
           begins(pp_get(port, AT(readable), got_large, LARGE, (pp_done){on_got, got_large})) &&
           begins(pp_put_signal(port, AT(signalled), pattern, SMALL, 1, done)) &&
           begins(pp_atomic(port, AT(word), PP_ATOMIC_ADD, 1, 0, NULL, done)) &&
           works(pp_quiesce(port));
}

static bool share_region(struct region *region, int peer)
{
    pp_remote ours, all[2];
    memcpy(region->readable, pattern, LARGE);
    return works(pp_expose(port, region, sizeof *region, PP_READ | PP_WRITE, on_signal, region,
                           &ours)) &&
           works(pp_allgather(port, &ours, all, sizeof ours)) && access_region(&all[peer]) &&
           (region == &ordinary ? works(pp_withdraw(port, &ours))
                                : begins(pp_revoke(port, &ours, (pp_done){on_done, NULL})));
}

static bool add_up(void)
{
    static uint64_t values[VALUES];
    for (size_t i = 0; i < VALUES; i++)
        values[i] = i;
    if (!works(pp_allreduce(port, values, VALUES, PP_UINT64, PP_SUM)))
        return false;
    for (size_t i = 0; i < VALUES; i++)
        check(values[i] == i * (size_t)part->size);
    return true;
}

static bool is_filled(const struct region *region)
{
    return region->word == 1 && is_pattern(region->small, SMALL) &&
           is_pattern(region->large, LARGE);
}

static void transfer(void)
{
    const int peer = (part->rank + 1) % part->size;
    report->is_complete = send_parcels(peer) && share_region(regions[0], peer) &&
                          share_region(regions[1], peer) && add_up() && parcels == PARCELS &&
                          replies == CALLS && signals == 2 && is_filled(regions[0]) &&
                          is_filled(regions[1]);
    check(parcels <= PARCELS && signals <= 2);
    if (kept)
        check_content(kept);
}

void play(const struct part *given, struct report *shared)
{
    part = given;
    report = shared;
    for (size_t i = 0; i < LARGE; i++)
        pattern[i] = (uint8_t)(1 + i % 251);

    /* libfabric may be left with a socket that it accepted just as the port closed. */
    watch_begin(part->failing, !strstr(part->settings, "provider=tcp"));
    prepare();
    report->has_started = part->exchange < 0
                              ? works(pp_start(port))
                              : works(pp_start_with(port, part->rank, part->size, exchange, NULL));
    report->was_injected_early = report->was_injected;
    /* Or the other rank would wait for ever in the program's own allgather. */
    check(exchanges == (part->exchange >= 0));
    if (report->has_started)
        transfer();
    works(pp_close(port));
    check(pending == 0);
    check(watch_memory_held() == 0);
    check(watch_descriptors_held() == 0);
}
