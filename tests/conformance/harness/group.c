/* Waits for posted collectives. */
#include "group.h"

struct ending latest;

DONE(note_ending)
{
    struct ending *ending = user;
    assert_false(ending->has_come);
    ending->status = status;
    snprintf(ending->error, sizeof ending->error, "%s", status == PP_OK ? "" : pp_last_error());
    ending->has_come = true;
}

pp_done ending_in(struct ending *ending)
{
    return (pp_done){note_ending, ending};
}

pp_status finish_posted(pp_status posted, struct ending *ending)
{
    if (posted != PP_OK)
        note_ending(port, posted, ending);
    while (!ending->has_come)
        check_ok(pp_wait(port, -1));
    return ending->status;
}

void check_ending(pp_status status, pp_status expected, const char *words)
{
    if (status != expected || !strstr(latest.error, words))
        fail_msg("expected %s with '%s', but got %s: %s", pp_strerror(expected), words,
                 pp_strerror(status), latest.error);
}

pp_group *group_of_first(int count, uint64_t tag)
{
    pp_group *group;
    ok(pp_group_open(port, NULL, count, tag, &group));
    return group;
}

void check_group_works(pp_group *group, size_t count)
{
    const size_t size = (size_t)pp_group_size(group);
    uint32_t *values = allocate(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (uint32_t)(i + (size_t)pp_group_index(group));
    if (collect(pp_post_allreduce, group, values, values, count, PP_UINT32, PP_SUM) != PP_OK)
        fail_msg("%s", latest.error);
    for (size_t i = 0; i < count; i++)
        if (values[i] != size * i + size * (size - 1) / 2)
            fail_msg("value %zu of %zu is wrong", i, count);
    free(values);
}
