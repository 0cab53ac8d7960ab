/* The limits of api.md that no setting moves: what is at one works, and what is past it is
 * refused. `errors` and `handlers` have max_parcel_size and max_backlog. */
#include "harness/harness.h"

enum { LONGEST_NAME = 65535, MOST_ACTIONS = 1 << 20, MOST_CHUNKS = 1 << 24 };

TEST(longest_name_works_and_a_longer_one_is_refused, .ranks = UP_TO(2))
{
    static char name[LONGEST_NAME + 2];
    int handled = 0;
    pp_action action;
    memset(name, 'n', LONGEST_NAME + 1);
    fails(PP_ERR_LIMIT, "65535 bytes", pp_register(port, name, count_into, &handled, &action));
    ok(pp_register(port, name + 1, count_into, &handled, &action));
    start();
    ok(pp_send(port, last - rank, action, NULL, 0));
    close_port();
    assert_int_equal(handled, 1);
}

TEST(action_past_the_most_is_refused, .ranks = 1, .provider = "self")
{
    char name[16];
    pp_action action;
    for (int i = 0; i < MOST_ACTIONS; i++) {
        snprintf(name, sizeof name, "%07d", i);
        ok(pp_register(port, name, NULL, NULL, &action));
    }
    fails(PP_ERR_LIMIT, "1048576 actions", pp_register(port, "one more", NULL, NULL, &action));
}

TEST(too_many_chunks_are_refused_before_any_is_read, .ranks = 1, .provider = "self")
{
    const pp_chunk only = {"", 1};
    start();
    fails(PP_ERR_LIMIT, "16777216 chunks",
          pp_post(port, 0, numbered, NULL, 0, &only, MOST_CHUNKS + 1, (pp_done){0}));
    fails(PP_ERR_LIMIT, "16777216 chunks",
          pp_post(port, 0, numbered, NULL, 0, &only, SIZE_MAX, (pp_done){0}));
}

TEST(too_many_ranks_or_lanes_are_refused_before_any_is_awaited, .ranks = 1, .provider = "self")
{
    pp_port *other;
    fails(PP_ERR_CONFIG, "16777216", pp_open("rank=0 size=16777217", &other));
    fails(PP_ERR_CONFIG, "256", pp_open("lanes=257", &other));
    fails(PP_ERR_LIMIT, "16777216 ranks",
          pp_start_with(port, 0, (1 << 24) + 1, exchange_outside, NULL));
    ok(pp_open("rank=0 size=16777216", &other));
    ok(pp_close(other));
}
