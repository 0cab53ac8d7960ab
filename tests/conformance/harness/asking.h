/* Calls whose outcome a test looks at afterwards. */
#pragma once

#include "harness.h"

/* What `on_reply` got. It fails if it runs twice for one outcome. */
struct outcome {
    pp_call_id id;
    atomic_bool has_ended;
    pp_status status;
    uint64_t word; /* The first of the reply, if it has one. */
    size_t size;
    pp_port *lane;
    char message[160];
};

/* An `on_reply` whose `user` is an outcome. */
void note_outcome(pp_port *lane, const pp_parcel *parcel, void *user);
extern atomic_int ended;

/* Calls with `size` bytes, at least 8, that begin with `word`. */
void ask(pp_port *lane, int to, pp_action action, uint64_t word, size_t size, int timeout_ms,
         struct outcome *outcome);

/* The call has ended with that status, and with a message that contains those words. */
#define has_failed(outcome, status, words) \
    (HERE("has_failed " #outcome), check_outcome(outcome, status, words))
void check_outcome(const struct outcome *outcome, pp_status status, const char *words);
#define has_reply(outcome, word) (HERE("has_reply " #outcome), check_reply(outcome, word))
void check_reply(const struct outcome *outcome, uint64_t word);

/* Three actions, for `start` to follow: one replies with the request, one keeps it in `held`, and
 * one does nothing with it. */
void register_callees(void);
extern pp_action echo, hold, ignore;

enum { MOST_HELD = 100000 };
extern const pp_parcel *held[MOST_HELD];
extern atomic_int held_count;
/* Replies with the request, and releases it. */
void answer_held(pp_port *lane, int index);
