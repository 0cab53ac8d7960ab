/* The receiving end of flow control: sequence numbers, acknowledgements, credits and the bypass. */
#include "core/link/credits.h"
#include "tests/test.h"

enum { RANK = 5, WINDOW = 16 };

static struct ppi_credits credits;

static struct ppi_header send_header(void)
{
    const struct ppi_header header = ppi_credits_header(&credits, PPI_FRAME_ACK, 0);
    ppi_credits_note_sent(&credits, &header);
    return header;
}

/* Admits and reads frames that cost one credit each. */
static void receive(uint32_t first, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        assert_int_equal(ppi_credits_admit(&credits, first + i, true), PPI_ACCEPTED);
        ppi_credits_consume(&credits, 1);
    }
}

/* Each test begins once the peer has been granted its first window. */
static int start(void **state)
{
    (void)state;
    ppi_credits_init(&credits, RANK, WINDOW);
    send_header();
    return 0;
}

static void new_peer_may_send_one_frame_before_any_grant(void **state)
{
    (void)state;
    ppi_credits_init(&credits, RANK, WINDOW);
    assert_true(ppi_credits_need_header(&credits));
    receive(0, 1);
    assert_int_equal(ppi_credits_admit(&credits, 1, true), PPI_VIOLATION);
}

static void header_acknowledges_all_frames_and_grants_a_window_beyond_them(void **state)
{
    (void)state;
    receive(0, 3);
    const struct ppi_header header = ppi_credits_header(&credits, PPI_FRAME_PARCELS, 77);
    assert_int_equal(header.source_and_kind, RANK | PPI_FRAME_PARCELS << PPI_RANK_BITS);
    assert_int_equal(header.sequence, 77);
    assert_int_equal(header.ack, 3);
    assert_int_equal(header.credit, 3 + WINDOW);
}

static void only_control_frames_pass_the_credit_limit(void **state)
{
    (void)state;
    receive(0, WINDOW - 1);
    assert_true(ppi_credits_expect(&credits, WINDOW - 1));
    receive(WINDOW - 1, 1);
    assert_false(ppi_credits_expect(&credits, WINDOW));
    assert_int_equal(ppi_credits_admit(&credits, WINDOW, false), PPI_ACCEPTED);
    assert_int_equal(ppi_credits_admit(&credits, WINDOW + 1, true), PPI_VIOLATION);
}

static void duplicate_is_dropped_and_acknowledged_again(void **state)
{
    (void)state;
    receive(0, 2);
    send_header();
    assert_false(ppi_credits_need_header(&credits));
    assert_int_equal(ppi_credits_admit(&credits, 1, true), PPI_DUPLICATE);
    assert_true(ppi_credits_need_header(&credits));
    assert_int_equal(send_header().ack, 2);
}

static void gap_in_the_sequence_is_a_violation(void **state)
{
    (void)state;
    assert_false(ppi_credits_expect(&credits, 1));
    assert_int_equal(ppi_credits_admit(&credits, 1, true), PPI_VIOLATION);
}

static void acknowledgement_is_due_after_a_quarter_of_a_window_of_frames(void **state)
{
    (void)state;
    for (uint32_t i = 0; i <= WINDOW / 4; i++) {
        assert_false(ppi_credits_need_header(&credits));
        assert_int_equal(ppi_credits_admit(&credits, i, false), PPI_ACCEPTED);
    }
    assert_true(ppi_credits_need_header(&credits));
    send_header();
    assert_false(ppi_credits_need_header(&credits));
}

static void grant_is_due_after_a_quarter_of_a_window_of_credits(void **state)
{
    (void)state;
    ppi_credits_accept(&credits);
    ppi_credits_consume(&credits, WINDOW / 4);
    assert_false(ppi_credits_need_header(&credits));
    receive(1, 1);
    assert_true(ppi_credits_need_header(&credits));
}

static void ack_all_needs_a_header_only_for_an_unacknowledged_frame(void **state)
{
    (void)state;
    ppi_credits_ack_all(&credits);
    assert_false(ppi_credits_need_header(&credits));
    receive(0, 1);
    ppi_credits_ack_all(&credits);
    assert_true(ppi_credits_need_header(&credits));
}

static void withheld_credits_are_granted_once_released(void **state)
{
    (void)state;
    receive(0, WINDOW);
    ppi_credits_hold(&credits, WINDOW);
    assert_int_equal(send_header().credit, WINDOW);
    assert_false(ppi_credits_need_header(&credits));
    /* The peer is stopped, so even a single credit is worth a header. */
    ppi_credits_hold(&credits, -1U);
    assert_true(ppi_credits_need_header(&credits));
    assert_int_equal(send_header().credit, WINDOW + 1);
}

static void grant_is_never_taken_back(void **state)
{
    (void)state;
    ppi_credits_hold(&credits, 5);
    assert_int_equal(send_header().credit, WINDOW);
}

static void postponed_frames_use_up_credit_and_return_none(void **state)
{
    (void)state;
    ppi_credits_accept(&credits);
    ppi_credits_postpone(&credits, WINDOW);
    assert_int_equal(send_header().credit, WINDOW);
    assert_int_equal(ppi_credits_admit(&credits, 1, true), PPI_VIOLATION);
}

static void probes_and_echoes_grant_no_new_credit(void **state)
{
    (void)state;
    receive(0, 3);
    assert_int_equal(ppi_credits_header(&credits, PPI_FRAME_PROBE, 0).credit, WINDOW);
    assert_int_equal(ppi_credits_header(&credits, PPI_FRAME_ECHO, 0).credit, WINDOW);
}

static void sequence_numbers_and_credits_wrap_around(void **state)
{
    (void)state;
    const uint32_t first = UINT32_MAX - 2;
    credits.expected = credits.received = credits.granted = first;
    assert_int_equal(send_header().credit, WINDOW - 3);
    receive(first, WINDOW);
    assert_int_equal(ppi_credits_admit(&credits, UINT32_MAX, true), PPI_DUPLICATE);
    assert_false(ppi_credits_expect(&credits, WINDOW - 3));
    const struct ppi_header header = send_header();
    assert_int_equal(header.ack, WINDOW - 3);
    assert_int_equal(header.credit, 2 * WINDOW - 3);
}

static void open_bypass_admits_a_second_window_and_no_more(void **state)
{
    (void)state;
    struct ppi_control message = {0};
    receive(0, WINDOW);
    ppi_credits_hold(&credits, WINDOW);
    assert_true(ppi_credits_update_bypass(&credits, true, false, &message));
    assert_int_equal(message.kind, PPI_CONTROL_BYPASS);
    assert_true(message.is_open);
    assert_int_equal(message.credit, 2 * WINDOW + 1);
    receive(WINDOW, WINDOW + 1);
    assert_int_equal(ppi_credits_admit(&credits, 2 * WINDOW + 1, true), PPI_VIOLATION);
}

static void bypass_message_is_sent_only_for_a_change_or_a_renewal(void **state)
{
    (void)state;
    struct ppi_control message = {0};
    assert_false(ppi_credits_update_bypass(&credits, false, false, &message));
    assert_true(ppi_credits_update_bypass(&credits, true, false, &message));
    receive(0, WINDOW / 4);
    assert_false(ppi_credits_update_bypass(&credits, true, false, &message));
    receive(WINDOW / 4, 1);
    assert_true(ppi_credits_update_bypass(&credits, true, false, &message));
    assert_true(ppi_credits_update_bypass(&credits, true, true, &message));
    assert_true(message.is_throttling);
    assert_true(ppi_credits_update_bypass(&credits, false, true, &message));
    assert_false(message.is_open);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(new_peer_may_send_one_frame_before_any_grant, start),
        cmocka_unit_test_setup(header_acknowledges_all_frames_and_grants_a_window_beyond_them,
                               start),
        cmocka_unit_test_setup(only_control_frames_pass_the_credit_limit, start),
        cmocka_unit_test_setup(duplicate_is_dropped_and_acknowledged_again, start),
        cmocka_unit_test_setup(gap_in_the_sequence_is_a_violation, start),
        cmocka_unit_test_setup(acknowledgement_is_due_after_a_quarter_of_a_window_of_frames, start),
        cmocka_unit_test_setup(grant_is_due_after_a_quarter_of_a_window_of_credits, start),
        cmocka_unit_test_setup(ack_all_needs_a_header_only_for_an_unacknowledged_frame, start),
        cmocka_unit_test_setup(withheld_credits_are_granted_once_released, start),
        cmocka_unit_test_setup(grant_is_never_taken_back, start),
        cmocka_unit_test_setup(postponed_frames_use_up_credit_and_return_none, start),
        cmocka_unit_test_setup(probes_and_echoes_grant_no_new_credit, start),
        cmocka_unit_test_setup(sequence_numbers_and_credits_wrap_around, start),
        cmocka_unit_test_setup(open_bypass_admits_a_second_window_and_no_more, start),
        cmocka_unit_test_setup(bypass_message_is_sent_only_for_a_change_or_a_renewal, start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
