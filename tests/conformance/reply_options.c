/* pp_refuse, reply placers, and unordered replies. */
#include <signal.h>
#include <unistd.h>

#include "harness/service.h"

#define LARGE (is_small ? 300 * KIB : 8 * MIB)

enum { PID, STEP };

static void call(pp_action action, size_t word, int timeout_ms, pp_handler on_reply,
                 struct outcome *outcome, pp_call_id *id)
{
    ok(pp_call(port, last, action, &word, sizeof word, timeout_ms, on_reply, outcome, id));
}

/* ---- pp_refuse ---- */

static char long_reason[600];

HANDLER(refuse_it)
{
    const char *const reasons[] = {"the disk is 100% full", NULL, long_reason};
    ok(pp_refuse(lane, parcel, reasons[*(const size_t *)parcel->data]));
    fails(PP_ERR_STATE, "answered already", pp_refuse(lane, parcel, "twice"));
    fails(PP_ERR_STATE, "answered already", pp_reply(lane, parcel, NULL, 0));
}

HANDLER(check_long_reason)
{
    assert_int_equal(strspn(strchr(pp_last_error(), '#'), "#"), 512);
    note_reply(lane, parcel, user);
}

TEST(caller_reads_why_it_was_refused, .ranks = UP_TO(2))
{
    const pp_action refuser = action_named("refuse", refuse_it);
    memset(long_reason, '#', sizeof long_reason - 1);
    start();
    struct outcome outcomes[3] = {0};
    for (size_t i = 0; i < 3 && rank == 0; i++) {
        call(refuser, i, -1, i == 2 ? check_long_reason : note_reply, &outcomes[i], NULL);
        assert_int_equal(outcome_of(port, PP_OK, &outcomes[i]), PP_ERR_REFUSED);
    }
    ok(pp_quiesce(port));
    if (rank != 0)
        return;
    assert_non_null(strstr(outcomes[0].message, "refused there: the disk is 100% full"));
    assert_int_equal(counter("calls_refused"), 3);
    fails(PP_ERR_ARGUMENT, "NULL", pp_refuse(port, NULL, "no request"));
}

TEST(kept_request_is_refused_from_another_lane, .ranks = UP_TO(2), .settings = "lanes=2")
{
    register_service();
    start();
    struct outcome outcome = {0};
    if (rank == 0)
        call(keeper, 0, -1, note_reply, &outcome, NULL);
    if (rank == last) {
        await(kept != NULL);
        ok(pp_refuse(pp_lane(port, 1), kept, "too late"));
        pp_release(port, kept);
    }
    ok(pp_quiesce(port));
    assert_true(rank != 0 || (outcome.status == PP_ERR_REFUSED && strstr(outcome.message, "late")));
}

/* ---- pp_is_call ---- */

static int calls_seen, parcels_seen;

HANDLER(answer_only_calls)
{
    if (!pp_is_call(lane, parcel)) {
        parcels_seen++;
        return;
    }
    const pp_parcel *request;
    ok(pp_keep(lane, parcel, &request));
    assert_true(pp_is_call(lane, parcel) && pp_is_call(lane, request));
    ok(pp_reply(lane, request, NULL, 0));
    assert_false(pp_is_call(lane, parcel) || pp_is_call(lane, request));
    pp_release(lane, request);
    calls_seen++;
}

TEST(handler_tells_a_call_from_a_parcel, .ranks = UP_TO(2))
{
    const pp_action either = action_named("either", answer_only_calls);
    start();
    struct outcome outcome = {0};
    if (rank == 0) {
        ok(pp_send(port, last, either, NULL, 0));
        call(either, 0, -1, note_reply, &outcome, NULL);
        ok(pp_send(port, last, either, long_reason, sizeof long_reason));
        assert_int_equal(outcome_of(port, PP_OK, &outcome), PP_OK);
    }
    ok(pp_quiesce(port));
    assert_true(rank != last || (calls_seen == 1 && parcels_seen == 2));
    assert_false(pp_is_call(port, NULL));
}

/* ---- Reply placers ---- */

static uint8_t *source, *landing;
static pp_status placers_answer;
static pp_call_id to_cancel;
static int placed;
static bool stops_the_sender;

HANDLER(reply_with_chunk)
{
    const pp_chunk chunk = {source, *(const size_t *)parcel->data};
    ok(pp_post_reply(lane, parcel, "body", 5, &chunk, 1, NO_DONE));
}

PLACER(place_reply)
{
    assert_false(((struct outcome *)user)->is_known);
    assert_string_equal(parcel->data, "body");
    placed++;
    if (stops_the_sender)
        stop_process((pid_t)shared[PID]);
    if (to_cancel)
        ok(pp_cancel(lane, to_cancel));
    chunks[0].data = *context = landing;
    return placers_answer;
}

HANDLER(check_placed)
{
    assert_ptr_equal(parcel->context, placers_answer == PP_OK ? landing : NULL);
    if (parcel->status == PP_OK) {
        assert_ptr_equal(parcel->chunks[0].data, landing);
        check_pattern(landing, parcel->chunks[0].size, 1);
    }
    memset(landing, 0, LARGE);
    note_reply(lane, parcel, user);
}

static pp_action start_with_reply_placer(void)
{
    const pp_action fetch = action_named("fetch", reply_with_chunk);
    ok(pp_set_reply_placer(port, fetch, place_reply));
    fill_pattern(source = allocate(LARGE), LARGE, 1);
    landing = allocate(LARGE);
    start();
    return fetch;
}

static pp_status fetch_now(pp_action fetch, size_t size, int timeout_ms, pp_call_id *id)
{
    struct outcome outcome = {0};
    call(fetch, size, timeout_ms, check_placed, &outcome, id);
    return outcome_of(port, PP_OK, &outcome);
}

/* `on_reply` has cleared the landing place, and nothing may have written to it since. */
static void finish_with_reply_placer(void)
{
    close_port();
    if (rank == 0)
        check_zeros(landing, LARGE);
    free(source);
    free(landing);
}

TEST(reply_lands_where_the_placer_says_or_is_declined, .ranks = UP_TO(2))
{
    const pp_action fetch = start_with_reply_placer();
    const size_t sizes[] = {16, size_by_path[1], LARGE};
    for (size_t i = 0; i < 6 && rank == 0; i++) {
        placers_answer = i < 3 ? PP_OK : PP_ERR_REFUSED;
        assert_int_equal(fetch_now(fetch, sizes[i % 3], -1, NULL), placers_answer);
        assert_int_equal(placed, i + 1);
    }
    fails(PP_ERR_ARGUMENT, "pp_register", pp_set_reply_placer(port, 999, place_reply));
    finish_with_reply_placer();
}

TEST(placer_may_cancel_its_own_call_whatever_it_answers, .ranks = UP_TO(2))
{
    const pp_action fetch = start_with_reply_placer();
    const pp_status answers[] = {PP_OK, PP_AGAIN, PP_ERR_REFUSED};
    for (size_t i = 0; i < 6 && rank == 0; i++) {
        placers_answer = answers[i % 3];
        assert_int_equal(fetch_now(fetch, i < 3 ? 16 : LARGE, -1, &to_cancel), PP_ERR_CANCELED);
        to_cancel = 0;
        placers_answer = PP_OK;
        ok(fetch_now(fetch, 16, -1, NULL));
    }
    finish_with_reply_placer();
}

TEST(canceled_call_gets_its_landing_place_back_from_a_stopped_rank, .ranks = 2)
{
    if (rank == last)
        shared[PID] = getpid();
    const pp_action fetch = start_with_reply_placer();
    if (rank == 0) {
        stops_the_sender = true;
        assert_int_equal(fetch_now(fetch, LARGE, -1, &to_cancel), PP_ERR_CANCELED);
        assert_int_equal(kill((pid_t)shared[PID], SIGCONT), 0);
        stops_the_sender = false;
        to_cancel = 0;
        ok(fetch_now(fetch, LARGE, -1, NULL));
    }
    finish_with_reply_placer();
}

/* ---- Unordered replies ---- */

static bool may_place;

PLACER(defer_large_reply)
{
    chunks[0].data = landing;
    return may_place || parcel->chunks[0].size < LARGE ? PP_OK : PP_AGAIN;
}

TEST(unordered_reply_overtakes_an_earlier_one, .ranks = UP_TO(2))
{
    const pp_action fetch = start_with_reply_placer();
    ok(pp_set_reply_placer(port, fetch, defer_large_reply));
    ok(pp_set_replies_unordered(port, fetch));
    struct outcome large = {0}, small = {0};
    if (rank == 0) {
        call(fetch, LARGE, -1, note_reply, &large, NULL);
        call(fetch, 16, -1, note_reply, &small, NULL);
        ok(outcome_of(port, PP_OK, &small));
        assert_false(large.is_known);
        may_place = true;
        ok(outcome_of(port, PP_OK, &large));
        check_pattern(landing, LARGE, 1);
        memset(landing, 0, LARGE);
    }
    finish_with_reply_placer();
}
