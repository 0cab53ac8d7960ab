/* A rank streams to two peers, and one of them stays out of the library. The wait for that peer's
 * credit must not end the burst to the other peer. */
#include "base/units.h"
#include "tests/sim/heap.h"
#include "tests/sim/rank.h"
#include "tests/sim/world.h"
#include "tests/test.h"

enum { SENDER, PROMPT, SLOW, RANKS };

static struct {
    struct network network;
    struct account accounts[RANKS];
    pp_port *ports[RANKS];
} run;

static void ignore(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port, (void)parcel, (void)user;
}

static bool leaves_at_once(pp_port *port, pp_action action)
{
    const uint64_t before = rank_counter(port, "frames_sent");
    world_ok(pp_send(port, PROMPT, action, "", 1));
    return rank_counter(port, "frames_sent") > before;
}

static void send_to_both(pp_port *port, pp_action action)
{
    static const uint8_t body[1000];
    world_check(leaves_at_once(port, action));
    for (const uint64_t began = world_now(); world_now() == began;)
        world_ok(pp_send(port, SLOW, action, body, sizeof body));
    world_check(!leaves_at_once(port, action));
    pp_progress(port);
    world_check(leaves_at_once(port, action));
}

static void run_rank(void *argument)
{
    const int rank = (int)((pp_port **)argument - run.ports);
    pp_port *port = run.ports[rank];
    pp_action action;
    world_ok(pp_register(port, "action", ignore, NULL, &action));
    rank_start(port, rank, RANKS);
    for (int other = 0; other < RANKS; other++)
        world_ok(pp_send(port, other, action, "", 1));
    world_ok(pp_quiesce(port));
    if (rank == SENDER)
        send_to_both(port, action);
    if (rank == SLOW)
        world_sleep(PPI_SECOND);
    world_ok(pp_quiesce(port));
    rank_close(port);
}

static void wait_for_credit_does_not_end_a_burst(void **state)
{
    (void)state;
    world_begin(1);
    world_keep_in_step();
    run.network.latency = PPI_MICROSECOND;
    for (int i = 0; i < RANKS; i++) {
        heap_charge(&run.accounts[i]);
        run.ports[i] = rank_open(&run.network, i, "lanes=1");
        world_spawn(run_rank, &run.ports[i]);
    }
    const char *failure = world_run();
    if (failure)
        fail_msg("%s", failure);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(wait_for_credit_does_not_end_a_burst)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
