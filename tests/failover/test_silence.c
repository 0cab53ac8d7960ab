/* Rails that go silent in the simulator, where a stall can be measured on the virtual clock. Rank 0
 * plays each scene, and rank 1 only sleeps in the library. `test_silence FIRST COUNT` replays. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/units.h"
#include "core/link/routes/address_table.h"
#include "core/state/job.h"
#include "core/state/peer.h"
#include "core/state/threads/lock.h"
#include "ledger.h"
#include "tests/sim/rank.h"
#include "tests/sim/world.h"
#include "tests/test.h"

enum { LARGE = 20 * PPI_KIB, EVERY_RAIL = (1 << SIM_RAILS) - 1, FALLBACK = SIM_RAILS - 1 };

struct scene {
    void (*play)(void);
    int rails;
    bool has_fallback;
    const char *settings;
    uint64_t seed_share; /* It gets one in so many. */
};

static uint64_t first_seed = 1, seed_count = 200;

static struct {
    const struct scene *scene;
    struct network network;
    uint8_t fallback_entries[1024];
    pp_port *ports[2];
    struct ledger *ledgers[2];
    unsigned traffic;
    uint64_t computing; /* For so long, rank 1 is to stay out of the library. */
    uint64_t leeway;    /* By so much, a silence may come later than within a round. */
    uint64_t longest_round;
    unsigned silenced;
    pp_action action;
    bool was_greeted, is_over;
} run;

void ledger_fail(const char *what, const char *why)
{
    world_fail("%s: %s", what, why);
}

static void wait_for(uint64_t time)
{
    for (const uint64_t end = world_now() + time; world_now() < end;)
        pp_wait(run.ports[0], (int)((end - world_now()) / PPI_MILLISECOND) + 1);
}

/* Returns how long it took until rank 1 had it all. */
static uint64_t play_round(void)
{
    const uint64_t start = world_now();
    ledger_round(run.ledgers[0], run.traffic);
    while (ledger_taken(run.ledgers[1]) < ledger_sent(run.ledgers[0]))
        world_ok(pp_wait(run.ports[0], -1));
    run.longest_round = ppi_max(run.longest_round, world_now() - start);
    return world_now() - start;
}

static void play_rounds(int count)
{
    while (count-- > 0)
        play_round();
}

static uint64_t failovers(void)
{
    return rank_counter(run.ports[0], "failovers") + rank_counter(run.ports[1], "failovers");
}

static uint64_t bytes_on(int rail)
{
    return run.ports[0]->rails[rail]->rma_bytes + run.ports[1]->rails[rail]->rma_bytes;
}

/* One way or both. No rails at all mends them. */
static void silence(unsigned rails)
{
    const uint64_t ways = 1 + world_random(3);
    run.silenced = rails;
    run.network.blocked_out[0] = ways & 1 ? rails : 0;
    run.network.blocked_in[0] = ways & 2 ? rails : 0;
}

static void silence_soon(void *rails)
{
    world_sleep(world_random(PPI_MILLISECOND + run.leeway));
    silence((unsigned)(uintptr_t)rails);
}

/* At any point of a round. */
static void play_into_silence(unsigned rails)
{
    world_spawn(silence_soon, (void *)(uintptr_t)rails);
    while (run.silenced != rails)
        play_round();
    play_rounds(6);
}

static void mend_later(void *time)
{
    world_sleep(*(uint64_t *)time);
    silence(0);
}

static void expect_use_of(int rail)
{
    run.traffic = ALL_TRAFFIC;
    const uint64_t before = bytes_on(rail), deadline = world_now() + 3 * PPI_SECOND;
    for (; bytes_on(rail) == before; wait_for(50 * PPI_MILLISECOND)) {
        world_check(world_now() < deadline);
        play_round();
    }
}

static void one_rail_fails(void)
{
    const int rail = (int)world_random(2);
    play_rounds((int)world_random(4));
    wait_for(world_chance(300) ? world_random(PPI_SECOND) : 0);
    play_into_silence(1U << rail);
    world_check(run.longest_round < PPI_SECOND);

    /* What it held up arrives now, long after its buffers were poisoned. */
    silence(0);
    wait_for(2 * PPI_SECOND);
    world_check(ppi_timers_next(&run.ports[0]->timers) == PPI_NEVER);
    world_check(ppi_timers_next(&run.ports[1]->timers) == PPI_NEVER);
}

static void rails_fail_in_turn(void)
{
    for (int flap = 0; flap < 100; flap++) {
        const int rail = (int)world_random(2);
        const uint64_t before = failovers();
        expect_use_of(!rail);
        expect_use_of(rail);
        play_into_silence(1U << rail);
        while (flap % 2 && failovers() == before)
            play_round();
        silence(0);
    }
    world_check(run.longest_round < PPI_SECOND);
}

static void every_rail_fails_for_a_while(void)
{
    uint64_t outage = PPI_MILLISECOND + world_random(9 * PPI_SECOND);
    play_rounds(2);
    silence(EVERY_RAIL);
    world_spawn(mend_later, &outage);
    while (run.silenced) {
        play_round();
        wait_for(10 * PPI_MILLISECOND);
    }
    world_check(run.longest_round < outage + PPI_SECOND);
}

static void the_peer_computes(void)
{
    for (int i = 0; i < 5; i++) {
        run.computing = world_random(20 * PPI_SECOND);
        pp_wake(run.ports[1]);
        play_rounds(2);
    }
    world_check(failovers() == 0);
}

static void a_rail_fails_while_the_peer_computes(void)
{
    const uint64_t computing = (1 + world_random(5)) * PPI_SECOND;
    /* Its host has taken all that was sent, so what is lost then is the credit for more. */
    run.traffic = world_chance(500) ? BURST : run.traffic;
    play_rounds(2);
    run.computing = run.leeway = computing;
    pp_wake(run.ports[1]);
    play_into_silence(1U << world_random(2));
    world_check(run.longest_round < computing + PPI_SECOND);
}

/* On a lane that has no link yet, and whose first choice of rail is dead. */
static void the_sender_computes_through_its_search(void)
{
    pp_port *lanes[] = {pp_lane(run.ports[0], 1), pp_lane(run.ports[1], 1)};
    silence(1);
    world_ok(pp_post(lanes[0], 1, run.action, NULL, 0, NULL, 0, (pp_done){0}));
    pp_progress(lanes[0]);
    world_sleep(60 * PPI_SECOND);
    for (int pass = 0; !run.was_greeted; pass++) {
        world_check(!lanes[0]->first_lost);
        pp_wait(lanes[pass % 2], 1);
    }
    silence(0);
}

static void the_rails_fail_down_to_the_fallback(void)
{
    run.traffic |= ALL_TRAFFIC * world_chance(500);
    play_rounds(2);
    play_into_silence(1);
    world_check(run.longest_round < PPI_SECOND);
    play_into_silence(3);
    world_check(run.longest_round < PPI_SECOND);
    expect_use_of(FALLBACK);

    silence(1);
    expect_use_of(1);
    const uint64_t before = bytes_on(FALLBACK);
    play_rounds(5);
    world_check(bytes_on(FALLBACK) == before);
}

/* Rank 1 declines each attempt of rank 0 on the first rail, as it does while a later attempt of its
 * own is on its way. */
static void the_peer_declines_the_main_rail(void)
{
    pp_port *lanes[] = {pp_lane(run.ports[0], 1), pp_lane(run.ports[1], 1)};
    ppi_lock(lanes[1]);
    struct ppi_route *declining = ppi_peer_get(lanes[1], 0)->routes.all;
    declining->epoch = 1000;
    declining->retry_at = PPI_NEVER;
    ppi_unlock(lanes[1]);
    silence(EVERY_RAIL & ~(1U | 1U << FALLBACK));
    world_ok(pp_post(lanes[0], 1, run.action, NULL, 0, NULL, 0, (pp_done){0}));
    for (int pass = 0; !run.was_greeted; pass++)
        pp_wait(lanes[pass % 2], 1);
    world_check(ppi_peer_find(lanes[0], 1)->routes.all->failures > 0);
    world_check(!lanes[0]->job->has_warned_of_fallback);
    declining->retry_at = 0;
    silence(0);
}

static void a_rail_fails_at_the_end(void)
{
    play_rounds(2);
    world_spawn(silence_soon, (void *)(uintptr_t)(1U << world_random(2)));
}

static void on_greeting(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port, (void)parcel, (void)user;
    run.was_greeted = true;
}

static void serve(void)
{
    while (!run.is_over) {
        pp_wake(run.ports[0]);
        world_ok(pp_wait(run.ports[1], -1));
        const uint64_t computing = run.computing;
        run.computing = 0;
        if (computing > 0)
            world_sleep(computing);
    }
}

static void run_rank(void *port)
{
    const int rank = port == run.ports[1];
    run.ledgers[rank] = ledger_open(port, LARGE);
    world_ok(pp_register(port, "greeting", on_greeting, NULL, &run.action));
    rank_start(port, rank, 2);
    rank_start_background(port);
    ledger_join(run.ledgers[rank]);
    if (rank == 0) {
        run.scene->play();
        run.is_over = true;
        pp_wake(run.ports[1]);
    } else {
        serve();
    }
    ledger_close(run.ledgers[rank]);
    rank_close(port);
}

/* Moves the rank's last rail into a directory of its own. */
static void make_fallback(struct ppi_job *job, int rank)
{
    struct ppi_address_table *first = job->address_tables,
                             *last = first + job->address_table_count++;
    first->rail_count = FALLBACK;
    first->contact->nic_count = FALLBACK;
    *last = *first;
    rank_share_entries(last, run.fallback_entries, rank);
    last->first_rail = FALLBACK;
    last->rail_count = 1;
    struct ppi_contact *contact = last->contact;
    *contact =
        (struct ppi_contact){.nic_count = 1, .links = 1, .most_nics = 1, .is_fallback = true};
    strcpy(contact->nics[0].name, "fallback");
    for (int lane = 0; lane < SIM_LANES; lane++)
        ((uint8_t *)contact)[ppi_address_table_address_offset(last, lane, 0)] = FALLBACK;
}

static void play_scene(void **state)
{
    const struct scene *scene = *state;
    const uint64_t count = (seed_count + scene->seed_share - 1) / scene->seed_share;
    for (uint64_t seed = first_seed; seed < first_seed + count; seed++) {
        world_begin(seed);
        memset(&run, 0, sizeof run);
        run.scene = scene;
        run.traffic = world_chance(250) ? ALL_TRAFFIC : 1U << world_random(8);
        run.network = (struct network){
            .max_delay = PPI_MICROSECOND << world_random(7),
            .no_rooms = world_chance(300) ? 100 : 0,
            .can_read = world_chance(500),
            .tag_bits = 32,
            .rail_counts = {scene->rails, scene->rails},
            .links = (uint8_t)(1 + world_random(3)),
            .lacks_link_status = world_chance(300),
        };
        /* With the least credit, a burst waits for more. */
        const char *settings = world_chance(500) ? "credit_window=4K" : "";
        for (int rank = 0; rank < 2; rank++) {
            run.ports[rank] =
                rank_open(&run.network, rank, scene->settings ? scene->settings : settings);
            if (scene->has_fallback)
                make_fallback(run.ports[rank]->job, rank);
            world_spawn(run_rank, run.ports[rank]);
        }
        const char *failure = world_run();
        if (failure)
            fail_msg("seed %" PRIu64 ", longest round %s: %s", seed,
                     ppi_time_text(run.longest_round).text, failure);
    }
}

#define SCENE(name, ...)                                   \
    {                                                      \
        name, play_scene, .initial_state = &(struct scene) \
        {                                                  \
            __VA_ARGS__                                    \
        }                                                  \
    }

int main(int argc, char **argv)
{
    if (argc == 3) {
        first_seed = strtoull(argv[1], NULL, 10);
        seed_count = strtoull(argv[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {
        SCENE("a_silent_rail_stalls_for_under_a_second_and_then_all_is_idle", one_rail_fails, 2,
              .seed_share = 1),
        SCENE("rails_that_flap_lose_nothing_and_are_used_again", rails_fail_in_turn, 2,
              .seed_share = 100),
        SCENE("an_outage_of_the_only_rail_is_ridden_out", every_rail_fails_for_a_while, 1,
              .settings = "connect_timeout=1s", .seed_share = 4),
        SCENE("an_outage_of_all_rails_is_ridden_out", every_rail_fails_for_a_while, 3,
              .settings = "connect_timeout=1s", .seed_share = 4),
        SCENE("a_peer_that_computes_costs_no_link", the_peer_computes, 2, .seed_share = 4),
        SCENE("a_rail_that_fails_meanwhile_is_found_once_the_peer_is_back",
              a_rail_fails_while_the_peer_computes, 2, .seed_share = 2),
        SCENE("a_rank_that_computes_while_it_connects_loses_no_peer",
              the_sender_computes_through_its_search, 2, .seed_share = 20),
        SCENE("the_fallback_is_used_only_while_no_other_rail_works",
              the_rails_fail_down_to_the_fallback, SIM_RAILS, .has_fallback = true,
              .settings = "log=error", .seed_share = 4),
        SCENE("a_declined_attempt_gives_no_warning_of_a_fallback", the_peer_declines_the_main_rail,
              SIM_RAILS, .has_fallback = true, .seed_share = 20),
        SCENE("a_rail_that_fails_as_the_job_closes_hangs_nobody", a_rail_fails_at_the_end, 2,
              .seed_share = 1),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
