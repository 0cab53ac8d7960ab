/* Slurm's lists of hosts and of task counts. The first byte says which. Counts the hosts. */
#include <stdlib.h>
#include <string.h>

#include "base/settings/settings.h"
#include "bootstrap/launchers/nodelist.h"
#include "tests/fuzz/fuzz.h"
#include "tests/wrap.h"

enum { HOSTS, TASK_COUNTS };

/* A few bytes can name a million hosts, which would take seconds. So memory runs out before. */
enum { MOST_HOSTS = 256 };

WRAP(reallocarray);

void *wrapped_reallocarray(void *old, size_t count, size_t size)
{
    return count > MOST_HOSTS ? NULL : real_reallocarray(old, count, size);
}

static int expand_hosts(const char *text)
{
    struct ppi_nodelist list;
    if (ppi_nodelist_expand(text, "the list", &list) != PP_OK)
        return refused();
    const int count = (int)list.count;
    require(count > 0);
    for (int i = 0; i < count; i++) {
        const size_t length = strlen(list.names[i]);
        require(length > 0 && length <= PPI_NODELIST_MAX_NAME && !strpbrk(list.names[i], "[], "));
    }
    ppi_nodelist_free(&list);
    return count;
}

static int expand_task_counts(const char *text)
{
    int *tasks;
    size_t hosts;
    if (ppi_task_counts_expand(text, "the list", &tasks, &hosts) != PP_OK)
        return refused();
    require(hosts > 0 && hosts <= PPI_NODELIST_MAX_HOSTS);
    require(tasks[hosts - 1] >= 0 && tasks[hosts - 1] <= PPI_MAX_RANKS);
    free(tasks);
    return (int)hosts;
}

int fuzz_one(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    const bool is_hosts = take_byte(&input) % 2 == HOSTS;
    char *text = take_text(&input);
    const int outcome = is_hosts ? expand_hosts(text) : expand_task_counts(text);
    free(text);
    return outcome;
}

static void seed_list(const char *name, uint8_t kind, const char *text, int expected)
{
    put(&kind, 1);
    put_text(text);
    seed(name, expected);
}

void fuzz_seeds(void)
{
    seed_list("ranges", HOSTS, "h-[008-011,20]", 5);
    seed_list("racks", HOSTS, "r[1-2]n[1-2].ib, x\n", 5);
    seed_list("wide", HOSTS, "n[999999999999999998-999999999999999999]", 2);
    seed_list("unmatched", HOSTS, "n[1-2", REFUSED);
    seed_list("counts", TASK_COUNTS, "2(x3),1,16777216", 5);

    PUT(uint8_t, HOSTS);
    for (int i = 0; i < PPI_NODELIST_MAX_NAME / 5; i++)
        put_text("abc[10]");
    seed("longest_name", 1);
}
