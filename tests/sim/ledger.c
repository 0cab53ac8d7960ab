/* The checks of exactly-once and of order. */
#include "tests/sim/ledger.h"

#include "tests/sim/mishaps.h"
#include "tests/sim/world.h"

/* From one lane of one rank to another rank. */
struct stream {
    uint32_t sent, next_ordered;
    struct line lines[MOST_NUMBERS];
};

enum { STREAMS = MOST_RANKS * MOST_RANKS * SIM_LANES };
static struct stream streams[STREAMS];

static struct stream *stream_of(int source, int target, int lane)
{
    return &streams[(source * MOST_RANKS + target) * SIM_LANES + lane];
}

static void expect(bool holds, const struct line *line, const char *otherwise)
{
    if (!holds)
        world_fail("parcel %u from rank %d to rank %d %s", line->number, line->source, line->target,
                   otherwise);
}

void ledger_begin(void)
{
    for (struct stream *stream = streams; stream < streams + STREAMS; stream++)
        stream->sent = stream->next_ordered = 0;
}

struct line *ledger_add(int source, int target, int lane, int round)
{
    struct stream *stream = stream_of(source, target, lane);
    world_check(stream->sent < MOST_NUMBERS);
    struct line *line = &stream->lines[stream->sent];
    *line =
        (struct line){stream->sent++, (uint8_t)source, (uint8_t)target, .round = (uint8_t)round};
    return line;
}

void ledger_withdraw(const struct line *line, int lane)
{
    world_check(line->number == --stream_of(line->source, line->target, lane)->sent);
}

struct line *ledger_find(int source, int target, int lane, uint32_t number)
{
    struct stream *stream = stream_of(source, target, lane);
    world_check(number < stream->sent);
    return &stream->lines[number];
}

void ledger_handle(struct line *line, int lane)
{
    expect(!line->is_handled, line, "is handled twice");
    line->is_handled = true;
    if (line->is_unordered || line->is_dropped)
        return;
    struct stream *stream = stream_of(line->source, line->target, lane);
    expect(line->number >= stream->next_ordered, line, "was overtaken");
    stream->next_ordered = line->number + 1;
}

/* A call that has ended early does not hear that its target had no memory for it. */
static bool may_be_void(const struct line *line)
{
    return line->is_void ||
           ((line->has_deadline || line->is_canceled) && mishaps_has_lacked_memory(line->target));
}

void ledger_check_delivered(int round)
{
    for (const struct stream *stream = streams; stream < streams + STREAMS; stream++)
        for (const struct line *line = stream->lines; line < stream->lines + stream->sent; line++) {
            if (line->round > round || mishaps_is_dead(line->source) ||
                mishaps_is_dead(line->target))
                continue;
            expect(line->is_handled || may_be_void(line), line, "is not handled at quiescence");
            expect(!line->awaits_reply, line, "is a call that has not ended at quiescence");
        }
}

void ledger_check_closed(int rank)
{
    for (const struct stream *stream = streams; stream < streams + STREAMS; stream++)
        for (const struct line *line = stream->lines; line < stream->lines + stream->sent; line++) {
            if (line->source == rank)
                expect(!line->awaits_reply, line, "is a call that never ended");
            if (line->target == rank && line->number < stream->next_ordered &&
                !mishaps_have_split_the_job())
                expect(line->is_handled || line->is_unordered || line->is_dropped ||
                           may_be_void(line),
                       line, "was skipped");
        }
}
