/* ppperf's batch files, whose options are also what a server reads from its client. The input is
 * used as two files, which are multiplied. Counts the tests that come of it. */
#include <string.h>

#include "tests/fuzz/fuzz.h"
#include "tools/ppperf/layout.h"
#include "tools/ppperf/plan.h"

enum { MOST_STEPS = 100 };

struct counts {
    int steps, tests;
};

static void check_layout(const struct options *options, enum side side)
{
    static struct layout layout;
    lay_out(options, side, &layout);
    size_t end = layout.body_size, total = layout.body_size;
    for (size_t i = 0; i < layout.chunk_count; i++) {
        require(layout.chunks[i].offset >= end);
        end = layout.chunks[i].offset + layout.chunks[i].size;
        total += layout.chunks[i].size;
    }
    require(end == layout.extent && end < UINT64_C(1) << 62);
    require(total == options->size || total == options->size + options->header);
}

static bool check_step(const struct step *step, void *user)
{
    struct counts *counts = user;
    require(strchr(step->place, ':'));
    if (step->problem) {
        require(*step->problem);
    } else {
        const struct options *options = &step->options;
        require(options->iterations > 0 && options->outstanding > 0 && options->threads > 0);
        require(!strpbrk(options->provider, " \t\n=") && !strpbrk(options->devices, " \t\n="));
        require(*step->names[0] && !strpbrk(step->names[0], " \t\r\n"));
        check_layout(options, SEND);
        check_layout(options, RECEIVE);
        counts->tests++;
    }
    return ++counts->steps < MOST_STEPS;
}

int fuzz_one(const uint8_t *data, size_t size)
{
    static struct command command = {.text = "", .batch_count = 2};
    command.batches[0] = command.batches[1] = take_file(&(struct input){data, size});
    struct plan plan;
    struct counts counts = {0};
    const bool is_read = plan_read(&command, &plan);
    if (is_read)
        plan_follow(&plan, check_step, &counts);
    plan_free(&plan);
    return is_read ? counts.tests : REFUSED;
}

static void seed_batch(const char *name, const char *text, int expected)
{
    put_text(text);
    seed(name, expected);
}

void fuzz_seeds(void)
{
    seed_batch("plain", "# Two\nlat -t am_lat -n 1K -w 0\n\nbw -t tag_bw -O 4 -W 64 -q # x\n", 4);
    seed_batch("windows", "\xef\xbb\xbfone\t-t get\xc2\xa0-m alloc,host\r\ntwo -R 99.9 -T 2\r\x1a",
               3);
    seed_batch("pieces", "a -t am_bw -s 16,48 -i 64 -H 8 -D iov,contig\nb -s 32:4 -Uz\n", 3);
    seed_batch("settings", "a -t fadd -x rc_verbs -d mlx5_0:1 -M multi -E sleep -A thread -B\n", 1);
    seed_batch("sweep", "a -t allreduce --sweep 0:20 --verify --read --offsets 1,8\n", 3);
    seed_batch("bad", "-t am_lat\na -o\nb -t nothing\nc -s\nd stray\ne -f\n", 0);
    seed_batch("empty", "# Nothing\n", REFUSED);
}
