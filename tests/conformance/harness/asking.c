/* Makes calls, answers them, and notes what became of each. */
#include "asking.h"

atomic_int ended, held_count;
pp_action echo, hold, ignore;
const pp_parcel *held[MOST_HELD];

void note_outcome(pp_port *lane, const pp_parcel *parcel, void *user)
{
    struct outcome *outcome = user;
    assert_false(outcome->has_ended);
    outcome->status = parcel->status;
    outcome->size = parcel->size;
    outcome->lane = lane;
    if (parcel->size >= sizeof outcome->word)
        outcome->word = *(const uint64_t *)parcel->data;
    if (parcel->status != PP_OK) {
        assert_int_equal(parcel->size + parcel->chunk_count, 0);
        snprintf(outcome->message, sizeof outcome->message, "%s", pp_last_error());
    }
    outcome->has_ended = true;
    ended++;
}

void ask(pp_port *lane, int to, pp_action action, uint64_t word, size_t size, int timeout_ms,
         struct outcome *outcome)
{
    uint64_t *request = memset(allocate(size), 0, size);
    *request = word;
    *outcome = (struct outcome){0};
    ok(pp_call(lane, to, action, request, size, timeout_ms, note_outcome, outcome, &outcome->id));
    explicit_bzero(request, size);
    free(request);
}

void check_outcome(const struct outcome *outcome, pp_status status, const char *words)
{
    assert_true(outcome->has_ended);
    assert_string_equal(pp_strerror(outcome->status), pp_strerror(status));
    if (!strstr(outcome->message, words))
        fail_msg("expected \"%s\" in \"%s\"", words, outcome->message);
}

void check_reply(const struct outcome *outcome, uint64_t word)
{
    check_outcome(outcome, PP_OK, "");
    assert_int_equal(outcome->word, word);
}

HANDLER(reply_with_request)
{
    ok(pp_reply(lane, parcel, parcel->data, parcel->size));
}

HANDLER(keep_request)
{
    assert_in_range(held_count, 0, MOST_HELD - 1);
    ok(pp_keep(lane, parcel, &held[held_count]));
    held_count++;
}

HANDLER(do_nothing)
{
}

void register_callees(void)
{
    echo = action_named("echo", reply_with_request);
    hold = action_named("hold", keep_request);
    ignore = action_named("ignore", do_nothing);
}

void answer_held(pp_port *lane, int index)
{
    reply_with_request(lane, held[index], NULL);
    pp_release(lane, held[index]);
    held[index] = NULL;
}
