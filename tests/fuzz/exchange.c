/* The address exchange. The first two bytes choose this rank's place and settings, and the rest is
 * what each allgather brings. The rails are stand-ins, so no address is ever connected to. Counts
 * the pairs of NICs that lead to other ranks. */
#include <stdio.h>
#include <stdlib.h>

#include "assembly/address_exchange.h"
#include "assembly/agreement.h"
#include "assembly/rails.h"
#include "core/engine/life_cycle.h"
#include "core/link/routes/address_table.h"
#include "core/state/peer.h"
#include "core/state/peer_routes.h"
#include "providers/selection/devices.h"
#include "system/locality.h"
#include "tests/fuzz/fuzz.h"
#include "tests/wrap.h"

enum { NICS = 2, ADDRESS_SIZE = 12 };
/* In the byte before each table. Without it, this rank's own record comes back as it was sent. */
enum { SPOILS_OURS = 0xff };

static const char *const settings[] = {
    "provider=shm",
    "provider=tcp lanes=2 tcp_streams=3",
    "provider=verbs peer_affinity=groups:nic0|nic1",
    "provider=auto",
    "provider=ofi:any",
    "tcp_fallback=off disable_verbs=on",
};
enum { SETTINGS = sizeof settings / sizeof *settings };

static struct input input;
static struct ppi_identity identity;

/* While a seed is made, the other ranks say what this one does, and that is written down. */
static struct recording {
    bool is_on;
    bool are_apart;    /* On other hosts, where shm does not reach. */
    int table, spoilt; /* Counted from 1. */
} recording;

WRAP(ppi_bootstrap_allgather);
WRAP(ppi_locality_here);
WRAP(ppi_select_devices);
WRAP(ppi_provider_at);

static void record(const void *mine, size_t size)
{
    const bool is_spoilt = ++recording.table == recording.spoilt;
    const size_t start = draft.size;
    PUT(uint8_t, is_spoilt ? SPOILS_OURS : 0);
    for (int rank = 0; rank < identity.size; rank++) {
        put(mine, size);
        if (is_spoilt)
            draft.bytes[draft.size - size + offsetof(struct ppi_vote, number)]--;
        else if (recording.table == 1 && recording.are_apart)
            draft.bytes[draft.size - size + 8] += (uint8_t)rank; /* Its kernel. */
    }
    input = (struct input){draft.bytes + start, draft.size - start};
}

pp_status wrapped_ppi_bootstrap_allgather(struct ppi_bootstrap *bootstrap, const void *mine,
                                          void *everyones, size_t size)
{
    (void)bootstrap;
    if (recording.is_on)
        record(mine, size);
    if (input.left == 0)
        return ppi_fail(PP_ERR_BOOTSTRAP, "the other ranks have ended");
    const bool spoils_ours = take_byte(&input) == SPOILS_OURS;
    take(&input, everyones, (size_t)identity.size * size);
    if (!spoils_ours)
        memcpy((uint8_t *)everyones + (size_t)identity.rank * size, mine, size);
    return PP_OK;
}

/* ---- A host that is the same everywhere ---- */

struct ppi_locality wrapped_ppi_locality_here(void)
{
    return (struct ppi_locality){1, 1, {3}};
}

pp_status wrapped_ppi_select_devices(const struct ppi_settings *given,
                                     const struct ppi_device_query *query,
                                     struct ppi_devices *devices)
{
    (void)given;
    *devices = (struct ppi_devices){.chosen = NICS};
    for (int i = 0; i < NICS; i++) {
        struct ppi_device *device = ppi_devices_add(devices, query->kind, i ? "nic1" : "nic0");
        require(device);
        device->address_count = 1;
        device->addresses[0].prefix = 120;
        memset(&device->addresses[0].ip, 1 + i, sizeof device->addresses[0].ip);
    }
    return PP_OK;
}

static bool reaches(const struct ppi_rail *rail, int rank, const void *address)
{
    (void)rank;
    look_at(address, rail->address_size);
    return *(const uint8_t *)address != 0;
}

static void destroy(struct ppi_rail *rail)
{
    free(rail);
}

static pp_status open_rail(struct ppi_rail *rail, const struct ppi_rail_config *config)
{
    static const uint8_t addresses[2][ADDRESS_SIZE] = {{0}, {1}};
    rail->address = addresses[!rail->local_memory || config->local_ranks > 1];
    rail->links_per_pair = (unsigned)config->settings->tcp_streams;
    return PP_OK;
}

/* Returns the real descriptor with a mock rail.  */
const struct ppi_provider *wrapped_ppi_provider_at(int index)
{
    static const struct ppi_rail_ops ops = {.reaches = reaches, .destroy = destroy};
    static struct ppi_provider mocks[PPI_MAX_PROVIDERS];
    const struct ppi_provider *real = real_ppi_provider_at(index);
    if (real->reach == PPI_REACHES_SELF)
        return real;
    mocks[index] = *real;
    mocks[index].rail.ops = &ops;
    mocks[index].select_devices = NULL;
    mocks[index].rail.caps = (struct ppi_rail_caps){0};
    mocks[index].rail.address_size = ADDRESS_SIZE;
    mocks[index].rail_size = sizeof(struct ppi_rail);
    mocks[index].open = open_rail;
    return &mocks[index];
}

/* ---- The exchange ---- */

/* The contacts are read again when a peer is first used. */
static int count_pairs(pp_port *lane, int rank)
{
    struct ppi_peer peer = {.lane = lane, .rank = rank};
    ppi_routes_init(&peer);
    require(peer.failure == PP_OK && peer.routes.pair_count > 0);
    PPI_EACH_ROUTE (route, &peer)
        look_at(route->pair->address, route->rail->address_size);
    free(peer.routes.pairs);
    free(peer.routes.all);
    return peer.routes.pair_count;
}

static int exchange(uint8_t place, uint8_t choice)
{
    identity.size = 2 + place / 4 % 3;
    identity.rank = place % 4 % identity.size;
    char text[128];
    snprintf(text, sizeof text, "log=off %s", settings[choice % SETTINGS]);
    struct ppi_job *job;
    require(ppi_job_create(text, &job) == PP_OK);
    int outcome = ppi_exchange_addresses(job, NULL, &identity) == PP_OK ? 0 : refused();
    for (int rank = 0; rank < identity.size && outcome != REFUSED; rank++)
        if (rank != identity.rank)
            outcome += count_pairs(job->lanes[0], rank);
    ppi_exchange_free_job(job);
    return outcome;
}

int fuzz_one(const uint8_t *data, size_t size)
{
    input = (struct input){data, size};
    const uint8_t place = take_byte(&input);
    return exchange(place, take_byte(&input));
}

/* As rank 0 of 3. */
static void seed_job(const char *name, uint8_t choice, struct recording how, int expected)
{
    const uint8_t place = 4;
    put((const uint8_t[]){place, choice}, 2);
    recording = how;
    recording.is_on = true;
    exchange(place, choice);
    recording.is_on = false;
    seed(name, expected);
}

void fuzz_seeds(void)
{
    const struct recording together = {0}, apart = {.are_apart = true};
    seed_job("shm", 0, together, 2);
    seed_job("shm_apart", 0, apart, REFUSED);
    seed_job("tcp", 1, apart, 2 * NICS);
    seed_job("groups", 2, apart, 2 * NICS);
    seed_job("auto", 3, apart, 2 * NICS);
    seed_job("ofi", 4, apart, 2 * NICS);
    seed_job("no_fallback", 5, apart, REFUSED);
    /* The room for this rank's own addresses was once taken on trust from the table of votes. */
    seed_job("own_vote_changed", 1, (struct recording){.are_apart = true, .spoilt = 3}, REFUSED);
}
