/* Frames, on a live lane: plays the script that frames.h describes. Counts what succeeded, unless
 * the peer was given up. */
#include "tests/fuzz/frames.h"

#include <stdio.h>

#include "base/error.h"
#include "base/units.h"
#include "core/engine/life_cycle.h"
#include "core/link/peer_loss.h"
#include "core/state/threads/lock.h"
#include "tests/wrap.h"

enum { ROUNDS_PER_CUE = 3, LARGEST_BLOCK = PPI_MIB, MOST_VAIN_SLEEPS = 100, AMPLE_CREDIT = 64 };

static struct {
    pp_port *lane;
    struct input script;
    uint64_t now;
    uint32_t sequence;
    bool is_blocked;
    unsigned vain_sleeps;
} play;

/* ---- A pool with no spares and no rounding, which would both hide faults from the sanitizer ----
 */

WRAP(ppi_pool_take);
WRAP(ppi_pool_take_within);
WRAP(ppi_pool_give);

void *wrapped_ppi_pool_take(struct ppi_pool *pool, uint64_t size)
{
    (void)pool;
    return size > LARGEST_BLOCK ? NULL : allocate_exactly(size);
}

void *wrapped_ppi_pool_take_within(struct ppi_pool *pool, uint64_t size, uint64_t room)
{
    (void)room;
    return wrapped_ppi_pool_take(pool, size);
}

void wrapped_ppi_pool_give(struct ppi_pool *pool, void *block, uint64_t size)
{
    (void)pool;
    if (block && size > 0)
        look_at((uint8_t *)block + size - 1, 1);
    free(block);
}

/* ---- The script ---- */

static void bring_frame(const struct ppi_header *header, struct input content)
{
    const size_t lead = header ? sizeof *header : 0, size = lead + content.left;
    uint8_t *frame = allocate_exactly(size);
    ppi_copy(frame, header, lead);
    ppi_copy(frame + lead, content.at, content.left);
    rail_bring_frame(frame, size);
}

static void bring_in_order(uint8_t kind, struct input content)
{
    const struct ppi_outbox *outbox = &play.lane->peers[1]->outbox;
    const struct ppi_header header = {1U | (uint32_t)kind << PPI_RANK_BITS, play.sequence,
                                      outbox->sequence, outbox->spent + AMPLE_CREDIT};
    play.sequence +=
        kind == PPI_FRAME_CONTROL || kind == PPI_FRAME_PARCELS || kind == PPI_FRAME_PIECE;
    bring_frame(&header, content);
}

static void follow_cue(void)
{
    struct cue cue;
    take(&play.script, &cue, sizeof cue);
    struct input bytes = take_part(&play.script, cue.size);
    struct ppi_hello hello;
    uint64_t tag;
    switch (cue.kind % CUE_KINDS) {
    case FRAME:
        bring_in_order(cue.detail, bytes);
        break;
    case RAW_FRAME:
        bring_frame(NULL, bytes);
        break;
    case LANDING:
        rail_land(play.lane, bytes);
        break;
    case TAG:
        take(&bytes, &tag, sizeof tag);
        rail_bring_tag(tag);
        break;
    case HELLO:
        take(&bytes, &hello, sizeof hello);
        rail_bring_hello(&hello);
        break;
    case BREAK:
        rail_break();
        break;
    case PAUSE:
        play.now += 10 * PPI_MILLISECOND * cue.detail;
        break;
    default:
        if (play.is_blocked)
            break;
        play.is_blocked = true;
        program_do(play.lane, (enum operation)(cue.detail % OPERATIONS));
        play.is_blocked = false;
    }
    play.lane->changes_due = true;
}

/* ---- The waiter: while the program blocks, the script goes on ---- */

static uint64_t now(void)
{
    return play.now;
}

/* Time passes for a lane that spins, and quickly once the script has nothing more to say. */
static uint64_t tick(void)
{
    play.now += play.lane->job->is_cut_off ? 50 * PPI_MILLISECOND : PPI_MICROSECOND;
    return play.now - play.now % (4 * PPI_MILLISECOND);
}

static void sleep_on(struct ppi_sleeper *sleepers, int count, uint64_t deadline)
{
    (void)sleepers, (void)count, (void)deadline;
    if (play.lane->job->phase == PPI_STARTING) {
        bring_in_order(PPI_FRAME_PARCELS, peers_roster());
    } else if (play.script.left > 0) {
        follow_cue();
    } else {
        /* Whatever the peer has said, its death must end the wait. */
        require(++play.vain_sleeps < MOST_VAIN_SLEEPS);
        play.now += PPI_SECOND;
        ppi_lock(play.lane);
        ppi_peer_lose(play.lane->peers[1], PP_ERR_PEER_LOST, "the script is over");
        ppi_unlock_quietly(play.lane);
    }
}

static void wake(struct ppi_waiter *waiter, uint64_t wake_fds)
{
    (void)waiter, (void)wake_fds;
}

static void destroy(struct ppi_waiter *waiter)
{
    free(waiter);
}

static struct ppi_job *start(enum rail_kind kind)
{
    static const struct ppi_waiter_ops ops = {.now = now,
                                              .tick = tick,
                                              .fast_clock = now,
                                              .sleep = sleep_on,
                                              .wake = wake,
                                              .destroy = destroy};
    char settings[128];
    snprintf(settings, sizeof settings,
             "log=off credit_window=32K receive_budget=32K max_parcel_size=%d", MAX_PARCEL_SIZE);
    struct ppi_job *job;
    require(ppi_job_create(settings, &job) == PP_OK);
    job->is_oversubscribed = true;
    play.lane = job->lanes[0];
    play.lane->waiter = allocate_exactly(sizeof *play.lane->waiter);
    play.lane->waiter->ops = &ops;
    ppi_job_add_rails(job, (struct ppi_rail *[]){rail_open(kind)});
    job->address_tables[job->address_table_count++] = (struct ppi_address_table){.rail_count = 1};
    program_register(play.lane);
    require(ppi_job_start(job, 0, 2) == PP_OK);
    program_begin(play.lane);
    return job;
}

static bool is_given_up(void)
{
    return play.lane->peers[1]->failure != PP_OK;
}

int fuzz_one(const uint8_t *data, size_t size)
{
    memset(&play, 0, sizeof play);
    play.script = (struct input){data, size};
    play.now = PPI_SECOND;
    struct ppi_job *job = start((enum rail_kind)(take_byte(&play.script) % RAIL_KINDS));
    while (play.script.left > 0 && !job->is_cut_off && !is_given_up()) {
        follow_cue();
        for (int i = 0; i < ROUNDS_PER_CUE; i++)
            pp_progress(play.lane);
    }
    const bool is_refused = !job->is_cut_off && is_given_up();
    /* As pp_close ends. */
    job->phase = PPI_CLOSING;
    ppi_job_cut_off(job);
    require(play.lane->backlog == 0 && play.lane->budget.used == 0);
    ppi_job_free(job);
    const int successes = program_end();
    return is_refused ? REFUSED : successes;
}
