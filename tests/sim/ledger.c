/* Checks that parcels are delivered exactly once, and in order. */
#include "tests/sim/ledger.h"

#include "tests/sim/faults.h"
#include "tests/sim/world.h"

/* The parcels from one lane of one rank to another rank. */
struct stream {
    uint32_t sent, next_ordered;
    struct entry entries[MAX_NUMBERS];
};

enum { STREAMS = MAX_RANKS * MAX_RANKS * SIM_LANES };
static struct stream streams[STREAMS];

static struct stream *stream_of(int source, int target, int lane)
{
    return &streams[(source * MAX_RANKS + target) * SIM_LANES + lane];
}

static void expect(bool holds, const struct entry *entry, const char *otherwise)
{
    if (!holds)
        world_fail("parcel %u from rank %d to rank %d %s", entry->number, entry->source,
                   entry->target, otherwise);
}

void ledger_begin(void)
{
    for (struct stream *stream = streams; stream < streams + STREAMS; stream++)
        stream->sent = stream->next_ordered = 0;
}

struct entry *ledger_add(int source, int target, int lane, int round)
{
    struct stream *stream = stream_of(source, target, lane);
    world_check(stream->sent < MAX_NUMBERS);
    struct entry *entry = &stream->entries[stream->sent];
    *entry =
        (struct entry){stream->sent++, (uint8_t)source, (uint8_t)target, .round = (uint8_t)round};
    return entry;
}

void ledger_withdraw(const struct entry *entry, int lane)
{
    world_check(entry->number == --stream_of(entry->source, entry->target, lane)->sent);
}

struct entry *ledger_find(int source, int target, int lane, uint32_t number)
{
    struct stream *stream = stream_of(source, target, lane);
    world_check(number < stream->sent);
    return &stream->entries[number];
}

void ledger_handle(struct entry *entry, int lane)
{
    expect(!entry->is_handled, entry, "is handled twice");
    entry->is_handled = true;
    if (entry->is_unordered || entry->is_dropped)
        return;
    struct stream *stream = stream_of(entry->source, entry->target, lane);
    expect(entry->number >= stream->next_ordered, entry, "was overtaken");
    stream->next_ordered = entry->number + 1;
}

/* A call that has timed out or been canceled never learns that its target had no memory for it. */
static bool may_lack_memory(const struct entry *entry)
{
    return entry->lacked_memory ||
           ((entry->has_deadline || entry->is_canceled) && faults_has_lacked_memory(entry->target));
}

void ledger_check_delivered(int round)
{
    for (const struct stream *stream = streams; stream < streams + STREAMS; stream++)
        for (const struct entry *entry = stream->entries; entry < stream->entries + stream->sent;
             entry++) {
            if (entry->round > round || faults_is_dead(entry->source) ||
                faults_is_dead(entry->target))
                continue;
            expect(entry->is_handled || may_lack_memory(entry), entry,
                   "is not handled at quiescence");
            expect(!entry->awaits_reply, entry, "is a call that has not ended at quiescence");
        }
}

void ledger_check_closed(int rank)
{
    for (const struct stream *stream = streams; stream < streams + STREAMS; stream++)
        for (const struct entry *entry = stream->entries; entry < stream->entries + stream->sent;
             entry++) {
            if (entry->source == rank)
                expect(!entry->awaits_reply, entry, "is a call that never ended");
            if (entry->target == rank && entry->number < stream->next_ordered &&
                !faults_have_split_the_job())
                expect(entry->is_handled || entry->is_unordered || entry->is_dropped ||
                           may_lack_memory(entry),
                       entry, "was skipped");
        }
}
