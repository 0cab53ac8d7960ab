/* Expands batch files and sweeps into steps. */
#include "plan.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "validation.h"

enum { SWEEP_END = 4 << 20 };

struct walk {
    const struct plan *plan;
    step_taker *take;
    void *user;
    struct step step;
};

static bool parse_line(const struct line *line, struct options *options)
{
    if (*line->name == '-')
        return refuse("a line starts with a name, not with '%.80s'", line->name);
    return options_parse(line->options, options);
}

bool plan_read(const struct command *command, struct plan *plan)
{
    *plan = (struct plan){.command = command, .sweeps = command->options.sweeps};
    struct options options;
    for (size_t i = 0; i < command->batch_count; i++) {
        struct batch *batch = &plan->batches[plan->batch_count++];
        if (!batch_read(command->batches[i], batch))
            return false;
        for (const struct line *line = batch->lines; line < batch->lines + batch->count; line++)
            plan->sweeps |= parse_line(line, &options) && options.sweeps;
    }
    return true;
}

void plan_free(struct plan *plan)
{
    for (size_t i = 0; i < plan->batch_count; i++)
        batch_free(&plan->batches[i]);
}

/* ---- Steps. Each function returns whether to go on. ---- */

static bool take_step(struct walk *walk, const char *text)
{
    walk->step.problem = NULL;
    walk->step.text = text;
    walk->step.position++;
    return walk->take(&walk->step, walk->user);
}

static bool take_refusal(struct walk *walk)
{
    char problem[REASON_SIZE];
    snprintf(problem, sizeof problem, "%s", refusal());
    walk->step.problem = problem;
    const bool goes_on = walk->take(&walk->step, walk->user);
    walk->step.problem = NULL;
    return goes_on;
}

static bool give_up(struct walk *walk)
{
    take_refusal(walk);
    return false;
}

/* Leaves out the sizes that the test cannot take, unless the test can take none of the sizes. */
static bool sweep(struct walk *walk, const char *text)
{
    struct options *options = &walk->step.options;
    uint64_t size = options->sweep_from, last = options->sweep_to;
    if (last == 0) {
        last = options->is_given['s'] ? options->size : SWEEP_END;
        size = least_of(1, last);
    }
    for (bool has_fitted = false;; size = least_of(size > 0 ? 2 * size : 1, last)) {
        char *sized = text_of("%s -s %" PRIu64, text, size);
        if (!sized)
            return give_up(walk);
        const bool fits = options_parse(sized, options) && validate_options(options);
        const bool goes_on = !fits || take_step(walk, sized);
        free(sized);
        has_fitted |= fits;
        if (!goes_on || size == last)
            return goes_on && (has_fitted || take_refusal(walk));
    }
}

static bool take_text(struct walk *walk, const char *text)
{
    struct options *options = &walk->step.options;
    if (!options_parse(text, options))
        return take_refusal(walk);
    if (!options->sweeps)
        return validate_options(options) ? take_step(walk, text) : take_refusal(walk);
    if (options->is_given['s'] && (options->sweep_to > 0 || options->piece_count > 1)) {
        keep_reason("with --sweep, -s can only be one size, in place of FROM:TO");
        return take_refusal(walk);
    }
    return sweep(walk, text);
}

static bool multiply(struct walk *walk, size_t depth, const char *text, const char *place)
{
    if (depth == walk->plan->batch_count) {
        walk->step.place = place;
        return take_text(walk, text);
    }
    const struct batch *batch = &walk->plan->batches[depth];
    bool goes_on = true;
    for (size_t i = 0; i < batch->count && goes_on; i++) {
        const struct line *line = &batch->lines[i];
        char *inner_place =
            text_of("%s%s%s:%zu", place, depth > 0 ? ", " : "", batch->path, line->number);
        char *inner_text = text_of("%s %s", text, line->options);
        walk->step.names[depth] = line->name;
        walk->step.place = place;
        goes_on = inner_place && inner_text ? multiply(walk, depth + 1, inner_text, inner_place)
                                            : give_up(walk);
        free(inner_place);
        free(inner_text);
    }
    return goes_on;
}

static bool drop_bad_lines(struct walk *walk, struct batch *batch, const char **name)
{
    char place[4 * REASON_SIZE];
    size_t kept = 0;
    bool goes_on = true;
    for (size_t i = 0; i < batch->count && goes_on; i++) {
        const struct line line = batch->lines[i];
        if (parse_line(&line, &walk->step.options)) {
            batch->lines[kept++] = line;
            continue;
        }
        snprintf(place, sizeof place, "%s:%zu", batch->path, line.number);
        walk->step.place = place;
        *name = line.name;
        goes_on = take_refusal(walk);
    }
    batch->count = kept;
    walk->step.place = *name = NULL;
    return goes_on;
}

void plan_follow(struct plan *plan, step_taker *take, void *user)
{
    struct walk walk = {.plan = plan, .take = take, .user = user};
    uint64_t combinations = 1;
    for (size_t i = 0; i < plan->batch_count; i++) {
        if (!drop_bad_lines(&walk, &plan->batches[i], &walk.step.names[i]))
            return;
        combinations *= plan->batches[i].count;
    }
    walk.step.position = combinations << 32;
    multiply(&walk, 0, plan->command->text, "");
}
