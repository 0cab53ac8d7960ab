/* Checks options against each other and against the test, and fills in the defaults. */
#include "validation.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "layout.h"
#include "message.h"

static bool check_layout(const struct options *options)
{
    if (header_within_size(options) > options->pieces[0])
        return refuse("for %s, -s includes the header, so -H cannot be over %" PRIu64,
                      options->test->name, options->pieces[0]);
    if (options->stride == 0 || options->piece_count == 1)
        return true;
    for (size_t i = 0; i < options->piece_count; i++)
        if (options->pieces[i] > options->stride)
            return refuse("a piece of %" PRIu64 " bytes does not fit the stride of -i %" PRIu64,
                          options->pieces[i], options->stride);
    return true;
}

/* Limits the warm-up, which prints nothing, and a sweep, which has many sizes to get through. */
static uint64_t iterations_in_a_gibibyte(const struct options *options, uint64_t most)
{
    const uint64_t fitting = (UINT64_C(1) << 30) / (options->size > 0 ? options->size : 1);
    return fitting < 10 ? 10 : least_of(fitting, most);
}

bool validate_options(struct options *options)
{
    const struct test *test = options->test;
    if (!test)
        return refuse("choose a test with -t");
    if (test->check_size == any_data && !options->is_given['s'])
        options->size = options->pieces[0] = 0;
    const char *wanted = test->check_size ? test->check_size(options->size) : NULL;
    if (wanted)
        return refuse("for %s, -s must be %s", test->name, wanted);
    if (test->check_size == other_than_a_word && options->offset[RECEIVE] % sizeof(uint64_t) != 0)
        return refuse("for %s, the second of --offsets must be a multiple of 8", test->name);
    if (test->uses & USES_LAYOUT && !check_layout(options))
        return false;

    if (!options->is_given['n'])
        options->iterations = options->sweeps ? iterations_in_a_gibibyte(options, 100000) : 1000000;
    if (!options->is_given['w'])
        options->warm_up =
            least_of(options->iterations / 10, iterations_in_a_gibibyte(options, 10000));
    /* With more ranks than cores, polling would keep the awaited rank from running. */
    if (!options->is_given['E'])
        options->sleeps = test->takes_any_ranks;
    /* -O 0 selects the default, and -O 1 is what a test that ignores -O does anyway. */
    const bool uses_outstanding = test->uses & USES_OUTSTANDING;
    options->is_given['O'] = options->outstanding > (uses_outstanding ? 0 : 1);
    if (!uses_outstanding || !options->is_given['O'])
        options->outstanding = test->pace == ONE_AT_A_TIME && !test->gathers ? 1 : 32;
    return true;
}

/* ---- Notes ---- */

static void note_if(bool is_idle, const char *option, const struct options *options)
{
    if (is_idle)
        note("%s has no effect on %s", option, options->test->name);
}

static void note_unused_layout(const struct options *options)
{
    const bool *is_given = options->is_given;
    if (options->piece_count > 1)
        note("%s sends the pieces of -s as one", options->test->name);
    note_if(options->header > 0, "-H", options);
    note_if(options->stride > 0, "-i", options);
    for (const char *letter = "DrUy"; *letter; letter++)
        note_if(is_given[(int)*letter], (char[]){'-', *letter, '\0'}, options);
}

static void note_layout(const struct options *options)
{
    struct layout layout;
    lay_out(options, SEND, &layout);
    if (options->stride > 0 && layout.chunk_count < 2)
        note("-i has no effect on a message that is sent in one piece");
    if (options->is_given['O'] && options->test->uses & USES_OUTSTANDING && layout.chunk_count == 0)
        note("-O has no effect on parcels without chunks, which are done when sent; try -W");
    if ((options->is_given['U'] || options->is_given['y']) && layout.chunk_count == 0)
        note("-U and -y have no effect on parcels without chunks, which need no placer");
}

/* Without this note, a script that chose UCX's transport by a variable would silently measure
 * another transport. */
static void note_variable(const char *theirs, const char *ours, char letter,
                          const struct options *options)
{
    if (getenv(theirs) && !getenv(ours) && !options->is_given[(int)letter])
        note("%s has no effect; use -%c or %s", theirs, letter, ours);
}

void print_notes(const struct options *options)
{
    if (options->is_quiet)
        return;
    const struct test *test = options->test;
    const struct alias *alias = options->alias;
    if (alias && alias->lacking)
        note("parcelport has no %s, so %s runs %s", alias->lacking, alias->name, test->name);
    for (const struct syntax *row = all_options; row->code; row++)
        if (row->scope == ALWAYS_SO && options->is_given[row->code])
            note("%s changes nothing: %s", row->name, row->help);

    note_variable("UCX_TLS", "PP_PROVIDER", 'x', options);
    note_variable("UCX_NET_DEVICES", "PP_DEVICES", 'd', options);

    (test->uses & USES_LAYOUT ? note_layout : note_unused_layout)(options);
    note_if(options->window > 1 && test->pace != STREAM, "-W", options);
    note_if(options->is_given['O'] && !(test->uses & USES_OUTSTANDING), "-O", options);
    note_if(options->is_given['E'] && !(test->uses & (options->sleeps ? USES_SLEEP : USES_POLL)),
            options->sleeps ? "-E sleep" : "-E poll", options);
    note_if(options->reads && !(test->uses & USES_READ), "--read", options);
    note_if(options->verifies && !(test->uses & USES_VERIFY), "--verify", options);
}
