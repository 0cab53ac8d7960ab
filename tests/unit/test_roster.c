/* How ranks agree on actions. */
#include <stdlib.h>
#include <string.h>

#include "core/engine/life_cycle.h"
#include "core/engine/roster.h"
#include "core/state/job.h"
#include "tests/test.h"

struct rank {
    struct ppi_job *job;
    struct ppi_roster roster;
};

static void ignore(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port, (void)parcel, (void)user;
}

/* Each letter is an action, with ids in order. A capital is one that the rank only sends. */
static struct rank rank_with(const char *letters)
{
    struct rank rank;
    assert_int_equal(ppi_job_create(NULL, &rank.job), PP_OK);
    for (; *letters; letters++) {
        const char name[] = {(char)(*letters | ' '), '\0'};
        assert_int_equal(pp_register(rank.job->lanes[0], name, *letters & ' ' ? ignore : NULL, NULL,
                                     &(pp_action){0}),
                         PP_OK);
    }
    assert_int_equal(ppi_roster_of(&rank.job->actions, &rank.roster), PP_OK);
    return rank;
}

static void free_rank(struct rank rank)
{
    ppi_job_free(rank.job);
    free(rank.roster.bytes);
}

static void absorb(struct rank *rank, struct rank next)
{
    assert_int_equal(ppi_roster_extend(&rank->roster, next.roster.bytes, next.roster.size), PP_OK);
    free_rank(next);
}

static void ranks_with_the_same_names_share_one_copy(void **state)
{
    (void)state;
    struct rank root = rank_with("abc");
    size_t alone = root.roster.size;
    absorb(&root, rank_with("cab"));
    absorb(&root, rank_with("bca"));
    assert_int_equal(root.roster.size, alone);
    free_rank(root);
}

static void each_rank_is_addressed_by_its_own_numbers(void **state)
{
    (void)state;
    struct rank root = rank_with("cBa"), subtree = rank_with("bcd");
    absorb(&subtree, rank_with("aBc"));
    absorb(&subtree, rank_with(""));
    absorb(&root, subtree);
    struct ppi_actions *actions = &root.job->actions;
    assert_int_equal(ppi_roster_apply(root.roster.bytes, root.roster.size, 4, actions), PP_OK);

    const uint32_t none = PPI_NO_HANDLER, first = PPI_OWN_ACTIONS, second = first + 1;
    const uint32_t expected[][3] = {
        {second, none, first}, {second, first, none}, {second, none, first}, {none, none, none}};
    for (int rank = 0; rank < 4; rank++) {
        const uint32_t *numbers = ppi_actions_numbers(actions, rank);
        assert_int_equal(numbers[PPI_COLLECTIVE], none);
        assert_memory_equal(numbers + PPI_OWN_ACTIONS, expected[rank], sizeof *expected);
    }
    assert_string_equal(actions->by_number[second]->name, "c");
    free_rank(root);
}

static void a_roster_that_is_cut_short_or_of_another_job_is_refused(void **state)
{
    (void)state;
    struct rank root = rank_with("ab");
    absorb(&root, rank_with("c"));
    struct ppi_actions *actions = &root.job->actions;
    for (size_t size = 0; size < root.roster.size; size++)
        assert_int_equal(ppi_roster_apply(root.roster.bytes, size, 2, actions), PP_ERR_BOOTSTRAP);
    assert_int_equal(ppi_roster_apply(root.roster.bytes, root.roster.size, 3, actions),
                     PP_ERR_BOOTSTRAP);
    root.roster.bytes[root.roster.size - 1] = 1;
    assert_int_equal(ppi_roster_apply(root.roster.bytes, root.roster.size, 2, actions),
                     PP_ERR_BOOTSTRAP);
    free_rank(root);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_with_the_same_names_share_one_copy),
        cmocka_unit_test(each_rank_is_addressed_by_its_own_numbers),
        cmocka_unit_test(a_roster_that_is_cut_short_or_of_another_job_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
