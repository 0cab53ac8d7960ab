/* The helpers of region.h. */
#include "region.h"

void open_region(struct region *region, enum memory memory, size_t size, unsigned rights,
                 pp_signal_handler on_signal, void *user)
{
    void *data;
    if (memory == FROM_PP_ALLOC)
        ok(pp_alloc(port, size, &data));
    else
        data = memset(allocate(size), 0, size);
    *region = (struct region){.memory = memory, .data = data, .size = size};
    pp_remote mine;
    ok(pp_expose(port, data, size, rights, on_signal, user, &mine));
    ok(pp_allgather(port, &mine, region->of, sizeof mine));
}

void free_region(struct region *region)
{
    if (region->memory == FROM_PP_ALLOC)
        pp_free(port, region->data);
    else
        free(region->data);
}

void close_region(struct region *region)
{
    ok(pp_quiesce(port));
    ok(pp_withdraw(port, &region->of[rank]));
    free_region(region);
}

static uint8_t pattern_at(uint64_t seed, size_t index)
{
    return (uint8_t)((seed * 37 + index + (index >> 7) + (index >> 15)) | 0x80);
}

void fill_pattern(void *data, size_t size, uint64_t seed)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)data)[i] = pattern_at(seed, i);
}

void check_pattern(const void *data, size_t size, uint64_t seed)
{
    /* From the end, which is what a signal that came too soon would miss. */
    for (size_t i = size; i-- > 0;)
        if (((const uint8_t *)data)[i] != pattern_at(seed, i))
            fail_msg("byte %zu of %zu is wrong", i, size);
}

void check_zeros(const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (((const uint8_t *)data)[i] != 0)
            fail_msg("byte %zu of %zu was touched", i, size);
}

DONE(note_outcome)
{
    struct outcome *outcome = user;
    assert_false(outcome->is_known);
    outcome->is_known = true;
    outcome->status = status;
    snprintf(outcome->message, sizeof outcome->message, "%s", pp_last_error());
}

pp_done noting(struct outcome *outcome)
{
    outcome->is_known = false;
    return (pp_done){note_outcome, outcome};
}

pp_status outcome_of(pp_port *lane, pp_status returned, struct outcome *outcome)
{
    assert_false(outcome->is_known);
    if (returned != PP_OK)
        return returned;
    while (!outcome->is_known)
        check_ok(pp_wait(lane, -1));
    return outcome->status;
}

pp_status put_now(const pp_remote *to, uint64_t offset, const void *data, size_t size)
{
    struct outcome outcome;
    return outcome_of(port, pp_put(port, to, offset, data, size, noting(&outcome)), &outcome);
}

pp_status get_now(const pp_remote *from, uint64_t offset, void *data, size_t size)
{
    struct outcome outcome;
    return outcome_of(port, pp_get(port, from, offset, data, size, noting(&outcome)), &outcome);
}

pp_status signal_now(const pp_remote *to, uint64_t offset, const void *data, size_t size,
                     uint64_t value)
{
    struct outcome outcome;
    return outcome_of(port, pp_put_signal(port, to, offset, data, size, value, noting(&outcome)),
                      &outcome);
}

pp_status atomic_now(const pp_remote *at, uint64_t offset, pp_atomic_op op, uint64_t operand,
                     uint64_t expected, uint64_t *previous)
{
    struct outcome outcome;
    return outcome_of(
        port, pp_atomic(port, at, offset, op, operand, expected, previous, noting(&outcome)),
        &outcome);
}
