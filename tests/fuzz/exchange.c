/* The address exchange. The first two bytes choose this rank's place and settings, and the rest is
 * what each allgather brings. The rails are stand-ins, so no address is ever connected to. Counts
 * the pairs of NICs that lead to other ranks. */
#include <stdio.h>
#include <stdlib.h>

#include "assembly/address_exchange.h"
#include "assembly/agreement.h"
#include "assembly/rails.h"
#include "core/engine/life_cycle.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/mock_host.h"
#include "tests/wrap.h"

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
            outcome += count_pairs(job->lanes[0], rank, NULL);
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
