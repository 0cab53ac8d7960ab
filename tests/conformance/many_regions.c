/* A region costs its readers no mapping, and its revocation costs no frame and no link. */
#include "harness/region.h"

static size_t count_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    assert_non_null(maps);
    size_t count = 0;
    for (int character; (character = getc(maps)) != EOF;)
        count += character == '\n';
    fclose(maps);
    return count;
}

static size_t resident_bytes(void)
{
    return kernel_figure("/proc/self/status", "RssAnon:");
}

SIGNAL(count_signal)
{
    shared[0]++;
}

/* Makes progress until the owner's revocations are done. Returns whether a rank stood still
 * meanwhile, for which the owner may close its links. */
static bool has_stalled_while_revoking(const int *revoked, size_t count)
{
    enum { ALL_REVOKED = 1, STALLED };
    do {
        if (rank == last && (size_t)*revoked == count)
            shared[ALL_REVOKED] = true;
        pp_progress(port);
        if (has_stood_still())
            shared[STALLED] = true;
    } while (HERE("await the revocations"), !shared[ALL_REVOKED]);
    ok(pp_quiesce(port));
    return shared[STALLED];
}

/* A signal makes its sender attach wherever a provider gives out keys or mappings. */
TEST(more_regions_than_linux_has_mappings_are_used_and_revoked, .ranks = UP_TO(2))
{
    enum { SIZE = 64 };
    const size_t count = is_small ? 700 : 70000;
    pp_remote *remotes = allocate(count * sizeof *remotes);
    uint8_t *block = NULL, bytes[SIZE];
    fill_pattern(bytes, SIZE, 1);
    start_linked();
    if (rank == last)
        ok(pp_alloc(port, count * SIZE, (void **)&block));
    for (size_t i = 0; rank == last && i < count; i++)
        ok(pp_expose(port, block + i * SIZE, SIZE, PP_WRITE, count_signal, NULL, &remotes[i]));
    ok(pp_broadcast(port, last, remotes, count * sizeof *remotes));

    const size_t mappings = count_mappings();
    for (size_t i = 0; rank == 0 && i < count; i++)
        insist(port, pp_put_signal(port, &remotes[i], 0, bytes, SIZE, 0, NO_DONE));
    ok(pp_quiesce(port));
    has_stood_still();
    assert_in_range(count_mappings(), 0, mappings + 100);
    assert_int_equal(shared[0], count);

    const size_t resident = resident_bytes();
    int revoked = 0;
    for (size_t i = 0; rank == last && i < count; i++) {
        check_pattern(block + i * SIZE, SIZE, 1);
        ok(pp_revoke(port, &remotes[i], counting(&revoked)));
        has_stood_still();
    }
    const bool has_stalled = has_stalled_while_revoking(&revoked, count);
    assert_int_equal(revoked, rank == last ? count : 0);
    /* A revocation takes a record and a control step, where a frame would take 4 KiB. */
    assert_in_range(resident_bytes(), 0, resident + 4 * MIB + count * 150);
    assert_true(has_stalled || counter("failovers") == 0);
    free(remotes);
}
