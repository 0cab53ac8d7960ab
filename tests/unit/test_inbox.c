/* A peer's inbox: the order of delivery, placers, and the credits that waiting parcels withhold.
 * Each parcel's body begins with a letter, which its handler appends to `handled`. */
#include "core/link/peer_loss.h"
#include "core/parcels/grant.h"
#include "core/parcels/receive/inbox.h"
#include "core/parcels/receive/reader.h"
#include "core/parcels/receive/unordered.h"
#include "tests/unit/peer_fixture.h"

static struct ppi_peer *peer;
static pp_action ordered, unordered;
static char handled[64];
static pp_status last_status, placer_answer;
static char placed_chunk[PPI_ALIGNMENT];

static void handle(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)user;
    lane->handling_call = 0; /* As the library's own handler of replies does. */
    handled[strlen(handled)] = *(const char *)parcel->data;
    last_status = parcel->status;
}

static pp_status place(pp_port *lane, const pp_parcel *parcel, pp_chunk *chunks, void **context,
                       void *user)
{
    (void)lane, (void)parcel, (void)context, (void)user;
    chunks[0].data = placed_chunk;
    return placer_answer;
}

static int start(void **state)
{
    (void)state;
    fixture_open(1);
    pp_port *lane = fixture.lane;
    assert_int_equal(pp_register(lane, "ordered", handle, NULL, &ordered), PP_OK);
    assert_int_equal(pp_register(lane, "unordered", handle, NULL, &unordered), PP_OK);
    assert_int_equal(pp_set_placer(lane, ordered, place), PP_OK);
    assert_int_equal(pp_set_placer(lane, unordered, place), PP_OK);
    assert_int_equal(pp_set_unordered(lane, unordered), PP_OK);
    lane->job->actions.by_id[PPI_REPLY]->handler = handle;
    fixture_start(0);
    fixture_connect(0);
    peer = fixture.peer;
    memset(handled, 0, sizeof handled);
    memset(placed_chunk, 0, sizeof placed_chunk);
    placer_answer = PP_AGAIN;
    return 0;
}

/* ---- What the peer sends ---- */

static bool receive(enum ppi_frame_kind kind, const void *bytes, size_t size)
{
    return ppi_read_parcel_frame(peer, kind, bytes, size);
}

static void receive_small(pp_action action, char letter)
{
    const struct {
        struct ppi_record record;
        uint64_t body;
    } frame = {{peer->action_numbers[action], 1, 1}, (uint8_t)letter};
    assert_true(receive(PPI_FRAME_PARCELS, &frame, sizeof frame));
}

static void receive_reply(char letter)
{
    const struct {
        struct ppi_record record;
        uint64_t call, body;
    } frame = {{PPI_REPLY | PPI_WITH_CALL, 1, 1}, 1, (uint8_t)letter};
    assert_true(receive(PPI_FRAME_PARCELS, &frame, sizeof frame));
}

/* An eager parcel with one chunk, in one frame that lacks the chunk's last `missing` bytes. */
static void receive_eager(pp_action action, char letter, size_t missing)
{
    const struct {
        struct ppi_record record;
        struct ppi_announcement announcement;
        uint64_t body;
        struct ppi_chunk_entry entry;
        char chunk[8];
    } frame = {{.action = peer->action_numbers[action]},
               {.payload_size = 9, .body_size = 1, .packed_size = 32, .chunk_count = 1},
               (uint8_t)letter,
               {.size = 8},
               "a chunk"};
    assert_true(receive(PPI_FRAME_PARCELS, &frame, sizeof frame - missing));
}

/* Announces a body of one byte that this rank must fetch. Returns this rank's grant for it. */
static struct ppi_control receive_offer(pp_action action, uint32_t offer)
{
    const struct {
        struct ppi_record record;
        struct ppi_announcement announcement;
    } frame = {
        {.action = peer->action_numbers[action]},
        {.payload_size = 1, .body_size = 1, .packed_size = 1, .packed_address = 1, .offer = offer}};
    assert_true(receive(PPI_FRAME_PARCELS, &frame, sizeof frame));
    fixture_progress();
    const struct sent_frame *grant = fixture_last_control(PPI_CONTROL_GRANT);
    assert_non_null(grant);
    assert_int_equal(grant->control.offer, offer);
    return grant->control;
}

static void write_granted(struct ppi_control grant, char letter)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the scripted rail's addresses are pointers.
    *(char *)(uintptr_t)grant.address = letter;
    ppi_grants_take_landed(fixture.lane, grant.tag, 0);
    fixture_progress();
}

static void let_placer_answer(pp_status answer)
{
    placer_answer = answer;
    fixture_progress();
}

/* ---- Tests ---- */

static void parcels_with_nothing_ahead_are_handled_from_their_frames(void **state)
{
    (void)state;
    placer_answer = PP_OK;
    receive_small(ordered, 'a');
    receive_eager(ordered, 'b', 0);
    assert_string_equal(handled, "ab");
    assert_string_equal(placed_chunk, "a chunk");
    assert_true(ppi_inbox_is_empty(&peer->inbox));
    assert_int_equal(ppi_credits_received(&peer->credits), 2);
    assert_int_equal(ppi_credits_held(&peer->credits), 0);
}

static void eager_parcel_is_handled_once_its_last_piece_has_come(void **state)
{
    (void)state;
    placer_answer = PP_OK;
    receive_eager(ordered, 'a', 4);
    fixture_progress();
    assert_string_equal(handled, "");
    assert_false(ppi_inbox_is_clear(&peer->inbox));
    assert_true(receive(PPI_FRAME_PIECE, "unk", 4));
    assert_string_equal(handled, "a");
    assert_string_equal(placed_chunk, "a chunk");
    assert_true(ppi_inbox_is_clear(&peer->inbox));
}

static void ordered_parcels_wait_for_a_deferred_parcel_and_unordered_ones_pass(void **state)
{
    (void)state;
    receive_eager(ordered, 'a', 0);
    receive_small(ordered, 'b');
    receive_small(unordered, 'u');
    receive_small(ordered, 'c');
    fixture_progress();
    assert_string_equal(handled, "u");
    let_placer_answer(PP_OK);
    assert_string_equal(handled, "uabc");
    assert_string_equal(placed_chunk, "a chunk");
}

static void deferred_unordered_parcel_holds_up_no_other_parcel(void **state)
{
    (void)state;
    receive_eager(unordered, 'u', 0);
    receive_small(unordered, 'v');
    receive_small(ordered, 'a');
    fixture_progress();
    assert_string_equal(handled, "va");
    let_placer_answer(PP_OK);
    assert_string_equal(handled, "vau");
    assert_true(ppi_inbox_is_empty(&peer->inbox));
}

static void parcel_that_its_placer_refuses_is_dropped_and_unblocks_the_rest(void **state)
{
    (void)state;
    receive_eager(ordered, 'a', 0);
    receive_small(ordered, 'b');
    let_placer_answer(PP_ERR_REFUSED);
    assert_string_equal(handled, "b");
    assert_true(ppi_inbox_is_empty(&peer->inbox));
}

static void replies_overtake_a_deferred_parcel_in_their_own_order(void **state)
{
    (void)state;
    const struct ppi_control grant = receive_offer(ordered, 1);
    receive_eager(ordered, 'b', 0);
    receive_reply('R');
    receive_small(ordered, 'c');
    receive_reply('S');
    fixture_progress();
    assert_string_equal(handled, ""); /* A rendezvous that is under way is not overtaken. */
    write_granted(grant, 'a');
    fixture_progress();
    fixture_progress();
    receive_reply('T');
    assert_string_equal(handled, "aRST");
    let_placer_answer(PP_OK);
    assert_string_equal(handled, "aRSTbc");
}

static void ordered_rendezvous_are_handled_in_the_order_of_sending(void **state)
{
    (void)state;
    const struct ppi_control first = receive_offer(ordered, 1), second = receive_offer(ordered, 2);
    write_granted(second, 'b');
    assert_string_equal(handled, "");
    assert_int_equal(fixture_last_control(PPI_CONTROL_FINISH)->control.offer, 2);
    write_granted(first, 'a');
    assert_string_equal(handled, "ab");
}

static void unordered_rendezvous_are_handled_in_the_order_of_landing(void **state)
{
    (void)state;
    const struct ppi_control first = receive_offer(unordered, 1),
                             second = receive_offer(unordered, 2);
    write_granted(second, 'b');
    assert_string_equal(handled, "b");
    write_granted(first, 'a');
    assert_string_equal(handled, "ba");
}

static void waiting_parcels_withhold_credits_until_they_are_handled(void **state)
{
    (void)state;
    receive_eager(ordered, 'a', 0);
    assert_int_equal(ppi_credits_held(&peer->credits), 1);
    /* Small parcels are packed together, and so withhold one credit for each 4 KiB. */
    receive_small(ordered, 'b');
    receive_small(ordered, 'c');
    assert_int_equal(ppi_credits_held(&peer->credits), 2);
    let_placer_answer(PP_OK);
    assert_int_equal(ppi_credits_held(&peer->credits), 0);
}

static void check_bypass_with(pp_action action)
{
    for (int i = 0; i < WINDOW; i++) {
        assert_null(fixture_last_control(PPI_CONTROL_BYPASS));
        receive_eager(action, 'a', 0);
        fixture_progress();
    }
    assert_non_null(fixture_last_control(PPI_CONTROL_BYPASS));
    assert_true(fixture_last_control(PPI_CONTROL_BYPASS)->control.is_open);
    let_placer_answer(PP_OK);
    assert_int_equal(strlen(handled), WINDOW);
    assert_false(fixture_last_control(PPI_CONTROL_BYPASS)->control.is_open);
}

static void bypass_is_open_while_deferred_ordered_parcels_hold_the_window(void **state)
{
    (void)state;
    check_bypass_with(ordered);
}

static void bypass_is_open_while_deferred_unordered_parcels_hold_the_window(void **state)
{
    (void)state;
    check_bypass_with(unordered);
}

static void bypass_admits_a_reply_and_no_ordinary_parcel(void **state)
{
    (void)state;
    for (int i = 0; i < WINDOW; i++) {
        receive_eager(ordered, 'a', 0);
        fixture_progress();
    }
    receive_reply('r');
    const struct ppi_record empty_parcel = {.action = peer->action_numbers[ordered], .count = 1};
    assert_false(receive(PPI_FRAME_PARCELS, &empty_parcel, sizeof empty_parcel));
    let_placer_answer(PP_OK);
    assert_int_equal(strlen(handled), 1 + WINDOW);
}

static void no_ordered_parcel_is_handled_behind_one_that_a_lost_peer_never_finished(void **state)
{
    (void)state;
    receive_offer(ordered, 1);
    receive_small(ordered, 'b');
    ppi_peer_lose(peer, PP_ERR_PEER_LOST, "a scripted loss");
    for (int i = 0; i < 2; i++)
        fixture_progress();
    assert_string_equal(handled, "");
    assert_true(ppi_inbox_is_empty(&peer->inbox));
}

static void placed_parcel_reaches_its_handler_even_if_the_peer_is_lost(void **state)
{
    (void)state;
    placer_answer = PP_OK;
    receive_eager(ordered, 'a', 4);
    ppi_peer_lose(peer, PP_ERR_PEER_LOST, "a scripted loss");
    fixture_progress();
    assert_string_equal(handled, "a");
    assert_int_equal(last_status, PP_ERR_PEER_LOST);
}

static void frames_out_of_place_or_cut_short_are_malformed(void **state)
{
    (void)state;
    const struct ppi_record no_body = {peer->action_numbers[ordered], 8, 1};
    assert_false(receive(PPI_FRAME_PARCELS, &no_body, sizeof no_body));
    assert_false(receive(PPI_FRAME_PIECE, "unk", 4));
    receive_eager(ordered, 'a', 4);
    const struct ppi_record empty = {peer->action_numbers[unordered], 0, 1};
    assert_false(receive(PPI_FRAME_PARCELS, &empty, sizeof empty));
    assert_string_equal(handled, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(parcels_with_nothing_ahead_are_handled_from_their_frames, start),
        FIXTURE_TEST(eager_parcel_is_handled_once_its_last_piece_has_come, start),
        FIXTURE_TEST(ordered_parcels_wait_for_a_deferred_parcel_and_unordered_ones_pass, start),
        FIXTURE_TEST(deferred_unordered_parcel_holds_up_no_other_parcel, start),
        FIXTURE_TEST(parcel_that_its_placer_refuses_is_dropped_and_unblocks_the_rest, start),
        FIXTURE_TEST(replies_overtake_a_deferred_parcel_in_their_own_order, start),
        FIXTURE_TEST(ordered_rendezvous_are_handled_in_the_order_of_sending, start),
        FIXTURE_TEST(unordered_rendezvous_are_handled_in_the_order_of_landing, start),
        FIXTURE_TEST(waiting_parcels_withhold_credits_until_they_are_handled, start),
        FIXTURE_TEST(bypass_is_open_while_deferred_ordered_parcels_hold_the_window, start),
        FIXTURE_TEST(bypass_is_open_while_deferred_unordered_parcels_hold_the_window, start),
        FIXTURE_TEST(bypass_admits_a_reply_and_no_ordinary_parcel, start),
        FIXTURE_TEST(no_ordered_parcel_is_handled_behind_one_that_a_lost_peer_never_finished,
                     start),
        FIXTURE_TEST(placed_parcel_reaches_its_handler_even_if_the_peer_is_lost, start),
        FIXTURE_TEST(frames_out_of_place_or_cut_short_are_malformed, start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
