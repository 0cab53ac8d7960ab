/* Finds out which scheduler's allocation pprun runs in, and reads those of PBS, LSF and Grid
 * Engine. slurm.c and flux.c read the other two. */
#include "tools/pprun/job/allocation.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/settings/settings.h"
#include "tools/pprun/job/flux.h"
#include "tools/pprun/job/hostfile.h"
#include "tools/pprun/job/slurm.h"
#include "tools/pprun/util/system.h"

/* "node1 4 node2 4" if `has_counts`, and otherwise one name for each slot. */
static bool add_words(struct hosts *hosts, const char *words, bool has_counts)
{
    char *copy = text_format("%s", words), *rest = copy;
    bool ok = true;
    for (const char *name; ok && (name = strtok_r(rest, " \t\n", &rest));) {
        const char *count = has_counts ? strtok_r(rest, " \t\n", &rest) : "1";
        uint32_t slots;
        ok = parse_positive("a host's slots", count ? count : "", PPI_MAX_RANKS, &slots) &&
             hosts_add(hosts, name, 0, slots);
    }
    free(copy);
    return ok;
}

static bool add_names_and_counts(struct hosts *hosts, const char *words)
{
    return add_words(hosts, words, true);
}

static bool add_names(struct hosts *hosts, const char *words)
{
    return add_words(hosts, words, false);
}

/* The first source whose variable is set, and that yields a host, is the allocation. Flux comes
 * first because users start it inside the allocations of other schedulers. LSF sets all three of
 * its variables, but leaves LSB_HOSTS out for a large job. */
static const struct source {
    const char *variable;
    bool (*add)(struct hosts *hosts, const char *value);
    bool counts_cpus; /* PBS has one line for each MPI process, however many CPUs that has. */
} sources[] = {
    {"FLUX_URI", hosts_add_flux, true},
    {"PBS_NODEFILE", hosts_add_file, false},
    {"LSB_MCPU_HOSTS", add_names_and_counts, true},
    {"LSB_DJOB_HOSTFILE", hosts_add_file, true},
    {"LSB_HOSTS", add_names, true},
    {"PE_HOSTFILE", hosts_add_file, true},
};

static bool check_some_host_is_left(const struct hosts *hosts, uint32_t cpus_per_rank)
{
    return hosts->count > 0 ||
           fail("no host of the allocation has the %" PRIu32 " CPU%s that one rank needs",
                cpus_per_rank, cpus_per_rank == 1 ? "" : "s");
}

bool hosts_add_allocation(struct hosts *hosts, uint32_t cpus_per_rank)
{
    /* A Flux instance that runs inside a Slurm job removes Slurm's variables. */
    if (is_in_slurm_allocation())
        return hosts_add_slurm(hosts, cpus_per_rank) &&
               check_some_host_is_left(hosts, cpus_per_rank);

    for (const struct source *source = sources; source < sources + COUNT_OF(sources); source++) {
        const char *value = nonempty_variable(source->variable);
        if (value && !source->add(hosts, value))
            return fail("%s: %s", source->variable, pp_last_error());
        if (hosts->count > 0) {
            hosts_divide_slots(hosts, source->counts_cpus ? cpus_per_rank : 1);
            return check_some_host_is_left(hosts, cpus_per_rank);
        }
    }
    return true;
}
