/* The sending end of flow control: the order of frames, credits, retransmission and the bypass. */
#include "core/link/bypass.h"
#include "core/link/peer_loss.h"
#include "tests/unit/peer_fixture.h"

static struct ppi_peer *peer;
static struct ppi_outbox *outbox;
static struct scripted_link *first_link, *second_link;

static int start(void **state)
{
    (void)state;
    fixture_open(2);
    fixture_start(0);
    peer = fixture.peer;
    outbox = &peer->outbox;
    first_link = fixture_connect(0);
    second_link = fixture_connect(1);
    return 0;
}

/* Queues one frame with a parcel for each letter. A capital letter is a collective message. */
static void add_frame(const char *letters)
{
    struct ppi_frame *frame = ppi_frame_new(peer, PPI_FRAME_PARCELS, PPI_FRAME_SIZE);
    assert_non_null(frame);
    for (; *letters; letters++) {
        const struct {
            struct ppi_record record;
            char body[PPI_ALIGNMENT];
        } parcel = {{*letters < 'a' ? PPI_COLLECTIVE : PPI_OWN_ACTIONS, 1, 1}, {*letters}};
        memcpy(frame->bytes + frame->size, &parcel, sizeof parcel);
        frame->size += sizeof parcel;
        ppi_frame_note(frame, parcel.record.action, sizeof parcel);
    }
    ppi_outbox_add(peer, frame);
}

static void add_frames(const char *letters)
{
    for (; *letters; letters++)
        add_frame((char[]){*letters, 0});
}

static void add_control(void)
{
    ppi_outbox_add_control(peer, &(struct ppi_control){.kind = PPI_CONTROL_ACK_REQUEST});
}

static void take_header(uint32_t ack, uint32_t credit)
{
    assert_true(ppi_outbox_take_header(outbox, &(struct ppi_header){.ack = ack, .credit = credit}));
    ppi_outbox_transmit(peer);
}

static void open_bypass(uint32_t credit)
{
    ppi_bypass_take_message(peer, &(struct ppi_control){.credit = credit, .is_open = true});
    ppi_outbox_transmit(peer);
}

/* Returns the first letter of each frame that was sent since the last call, or '#' for a frame
 * without parcels. fixture.sent keeps those frames until the next is sent. */
static const char *sent(void)
{
    static char letters[MOST_SENT + 1];
    memset(letters, 0, sizeof letters);
    for (int i = 0; i < fixture.sent_count; i++)
        letters[i] = (char)(fixture.sent[i].kind == PPI_FRAME_PARCELS ? fixture.sent[i].body : '#');
    fixture.sent_count = 0;
    return letters;
}

static void frames_leave_in_order_with_consecutive_numbers(void **state)
{
    (void)state;
    take_header(0, WINDOW);
    add_frames("abc");
    assert_string_equal(sent(), "abc");
    for (int i = 0; i < 3; i++) {
        assert_int_equal(fixture.sent[i].header.sequence, i);
        assert_ptr_equal(fixture.sent[i].link, first_link);
    }
}

static void frames_wait_at_the_credit_limit(void **state)
{
    (void)state;
    add_frames("abcd");
    assert_string_equal(sent(), "a");
    assert_int_equal(ppi_outbox_unsent(outbox), 3);
    assert_int_equal(fixture.lane->counters[PPI_CREDIT_STALLS], 1);
    take_header(0, 3);
    assert_string_equal(sent(), "bc");
    take_header(0, 4);
    assert_string_equal(sent(), "d");
    assert_true(ppi_outbox_is_empty(outbox));
    assert_false(ppi_outbox_is_open(outbox));
}

static void long_frame_costs_a_credit_for_each_4_kib(void **state)
{
    (void)state;
    take_header(0, 3);
    const size_t size = 2 * PPI_FRAME_SIZE + 1;
    struct ppi_frame *frame = ppi_frame_new(peer, PPI_FRAME_PIECE, size);
    assert_non_null(frame);
    frame->size = size;
    memset(frame->bytes, 0, size);
    ppi_outbox_add(peer, frame);
    add_frames("a");
    assert_string_equal(sent(), "#");
    assert_int_equal(ppi_outbox_spent(outbox), 3);
}

static void control_messages_share_a_frame_that_needs_no_credit(void **state)
{
    (void)state;
    add_frames("ab");
    add_control();
    add_control();
    ppi_outbox_transmit(peer);
    assert_string_equal(sent(), "a#");
    assert_int_equal(fixture.sent[1].size,
                     sizeof(struct ppi_header) + 2 * sizeof(struct ppi_control));
    assert_int_equal(ppi_outbox_spent(outbox), 1);
}

static void retransmissions_leave_before_control_and_control_before_parcels(void **state)
{
    (void)state;
    take_header(0, WINDOW);
    add_frames("a");
    fixture.is_full = true;
    add_frames("b");
    add_control();
    assert_string_equal(sent(), "a");
    fixture.is_full = false;
    ppi_outbox_use_link(peer, &second_link->link);
    ppi_outbox_transmit(peer);
    assert_string_equal(sent(), "a#b");
    assert_int_equal(fixture.sent[2].header.sequence, 2);
}

static void new_link_retransmits_from_the_first_unacknowledged_frame_without_credit(void **state)
{
    (void)state;
    take_header(0, 3);
    add_frames("abc");
    take_header(1, 3);
    assert_string_equal(sent(), "abc");
    ppi_outbox_use_link(peer, &second_link->link);
    ppi_outbox_transmit(peer);
    assert_string_equal(sent(), "bc");
    assert_ptr_equal(fixture.sent[0].link, second_link);
    assert_int_equal(fixture.sent[0].header.sequence, 1);
    assert_int_equal(ppi_outbox_spent(outbox), 3);
    take_header(3, 3);
    assert_false(ppi_outbox_awaits_ack(outbox));
}

static void frames_acknowledged_during_an_outage_are_not_retransmitted(void **state)
{
    (void)state;
    take_header(0, WINDOW);
    add_frames("ab");
    ppi_outbox_use_link(peer, NULL);
    add_frames("c");
    take_header(1, WINDOW);
    assert_string_equal(sent(), "ab");
    ppi_outbox_use_link(peer, &second_link->link);
    ppi_outbox_transmit(peer);
    assert_string_equal(sent(), "bc");
}

static void retransmission_waits_for_the_send_on_the_old_link_and_keeps_its_order(void **state)
{
    (void)state;
    take_header(0, WINDOW);
    add_frames("a");
    fixture.posts_sends = true;
    add_frames("b");
    fixture.posts_sends = false;
    assert_string_equal(sent(), "ab");
    ppi_outbox_use_link(peer, &second_link->link);
    add_frames("c");
    assert_string_equal(sent(), "a");
    /* The link changes again in the middle of the retransmission. */
    ppi_outbox_use_link(peer, &first_link->link);
    fixture_complete_send();
    ppi_outbox_transmit(peer);
    assert_string_equal(sent(), "abc");
}

static void late_header_takes_nothing_back(void **state)
{
    (void)state;
    take_header(0, WINDOW);
    add_frames("ab");
    take_header(2, WINDOW);
    take_header(1, 1);
    assert_int_equal(ppi_outbox_acknowledged(outbox), 2);
    assert_true(ppi_outbox_is_open(outbox));
}

static void acknowledgement_of_an_unsent_frame_is_rejected(void **state)
{
    (void)state;
    add_frames("ab");
    assert_false(ppi_outbox_take_header(outbox, &(struct ppi_header){.ack = 2}));
    assert_true(ppi_outbox_awaits_ack(outbox));
}

static void sequence_numbers_and_credits_wrap_around(void **state)
{
    (void)state;
    const uint32_t first = UINT32_MAX - 1;
    outbox->sequence = outbox->acknowledged = outbox->queued = outbox->spent = outbox->credit =
        first;
    add_frames("abcde");
    assert_string_equal(sent(), "");
    take_header(first, first + 4);
    assert_string_equal(sent(), "abcd");
    take_header(1, first + 4);
    ppi_outbox_use_link(peer, &second_link->link);
    ppi_outbox_transmit(peer);
    assert_string_equal(sent(), "d");
    assert_int_equal(fixture.sent[0].header.sequence, 1);
}

static void due_acknowledgement_is_piggybacked_or_else_sent_once(void **state)
{
    (void)state;
    ppi_credits_accept(&peer->credits);
    ppi_credits_request_ack(&peer->credits);
    add_frames("a");
    ppi_outbox_acknowledge(peer);
    assert_string_equal(sent(), "a");
    assert_int_equal(fixture.sent[0].header.ack, 1);

    ppi_credits_request_ack(&peer->credits);
    fixture.is_full = true;
    ppi_outbox_acknowledge(peer);
    fixture.is_full = false;
    ppi_outbox_acknowledge(peer);
    ppi_outbox_acknowledge(peer);
    assert_string_equal(sent(), "#");
    assert_int_equal(fixture.sent[0].kind, PPI_FRAME_ACK);
}

static void confirmation_waits_for_the_acknowledgement_of_its_request(void **state)
{
    (void)state;
    add_frames("a");
    ppi_outbox_confirm(peer, true);
    assert_non_null(fixture_last_control(PPI_CONTROL_ACK_REQUEST));
    take_header(1, 1);
    assert_false(ppi_outbox_is_confirmed(outbox));
    take_header(2, 1);
    assert_true(ppi_outbox_is_confirmed(outbox));
}

static void bypass_sends_only_express_records_within_its_own_credit(void **state)
{
    (void)state;
    add_frames("abXcY");
    assert_string_equal(sent(), "a");
    open_bypass(2);
    assert_string_equal(sent(), "X");
    assert_true(ppi_outbox_has_collective(outbox));
    open_bypass(WINDOW);
    assert_string_equal(sent(), "Y");
    assert_false(ppi_outbox_has_collective(outbox));
    assert_int_equal(ppi_outbox_departed(outbox), 1);
    take_header(0, WINDOW);
    assert_string_equal(sent(), "bc");
    assert_true(ppi_outbox_is_empty(outbox));
}

static void bypass_splits_express_records_out_of_a_mixed_frame(void **state)
{
    (void)state;
    const size_t two_parcels =
        sizeof(struct ppi_header) + 2 * (sizeof(struct ppi_record) + PPI_ALIGNMENT);
    add_frames("a");
    add_frame("XbYc");
    open_bypass(WINDOW);
    take_header(0, WINDOW);
    assert_string_equal(sent(), "aXb");
    assert_int_equal(fixture.sent[1].size, two_parcels);
    assert_int_equal(fixture.sent[2].size, two_parcels);
    assert_true(ppi_outbox_is_empty(outbox));
}

static void lost_peer_gets_nothing_more_and_its_collective_message_counts_as_unsent(void **state)
{
    (void)state;
    add_frames("aX");
    ppi_peer_lose(peer, PP_ERR_PEER_LOST, "a scripted loss");
    add_control();
    fixture_progress();
    assert_string_equal(sent(), "a");
    assert_false(ppi_outbox_awaits_ack(outbox));
    assert_true(ppi_outbox_has_collective(outbox));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(frames_leave_in_order_with_consecutive_numbers, start),
        FIXTURE_TEST(frames_wait_at_the_credit_limit, start),
        FIXTURE_TEST(long_frame_costs_a_credit_for_each_4_kib, start),
        FIXTURE_TEST(control_messages_share_a_frame_that_needs_no_credit, start),
        FIXTURE_TEST(retransmissions_leave_before_control_and_control_before_parcels, start),
        FIXTURE_TEST(new_link_retransmits_from_the_first_unacknowledged_frame_without_credit,
                     start),
        FIXTURE_TEST(frames_acknowledged_during_an_outage_are_not_retransmitted, start),
        FIXTURE_TEST(retransmission_waits_for_the_send_on_the_old_link_and_keeps_its_order, start),
        FIXTURE_TEST(late_header_takes_nothing_back, start),
        FIXTURE_TEST(acknowledgement_of_an_unsent_frame_is_rejected, start),
        FIXTURE_TEST(sequence_numbers_and_credits_wrap_around, start),
        FIXTURE_TEST(due_acknowledgement_is_piggybacked_or_else_sent_once, start),
        FIXTURE_TEST(confirmation_waits_for_the_acknowledgement_of_its_request, start),
        FIXTURE_TEST(bypass_sends_only_express_records_within_its_own_credit, start),
        FIXTURE_TEST(bypass_splits_express_records_out_of_a_mixed_frame, start),
        FIXTURE_TEST(lost_peer_gets_nothing_more_and_its_collective_message_counts_as_unsent,
                     start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
