/* Asks the `flux` command for an allocation's hosts and cores, because Flux puts neither in the
 * environment. flux-environment(7) describes the two kinds of allocation:
 *
 * - The script of `flux batch` or the shell of `flux alloc` has a Flux instance to itself.
 * - A task of `flux run` has FLUX_JOB_ID, and only its job's part of the instance. */
#include "tools/pprun/job/flux.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bootstrap/launchers/nodelist.h"
#include "tools/pprun/util/buffer.h"
#include "tools/pprun/util/system.h"

#define OWNER_QUERY "flux getattr security.owner"
/* Prints the host of each broker, in the order of the brokers' ranks. */
#define HOSTS_QUERY "flux getattr hostlist"
/* Both print sets of brokers with their resources: "rank[0-1]/core[0-3],gpu0 rank2/core0". */
#define INSTANCE_QUERY "flux resource list -n -s up -o {rlist}"
#define JOB_QUERY "flux job info \"$FLUX_JOB_ID\" R | flux R decode --short"

/* Returns what the command printed, without the last newline, or NULL if the command failed. */
static char *query(const char *command)
{
    /* With an inherited SIG_IGN, pclose would get no exit status. */
    signal(SIGCHLD, SIG_DFL);
    FILE *pipe = popen(command, "re"); /* NOLINT(cert-env33-c): the commands are constants. */
    if (!pipe)
        die("run flux");
    struct buffer output = {0};
    while (buffer_read(&output, fileno(pipe)) > 0)
        continue;
    if (output.size > 0 && output.data[output.size - 1] == '\n')
        output.size--;
    char *text = pclose(pipe) == 0 ? buffer_text(&output) : NULL;
    buffer_free(&output);
    if (!text)
        ppi_set_error("`%s` failed; give the hosts with -H", command);
    return text;
}

/* The system instance belongs to a user of its own, and holds the whole cluster. */
static bool is_another_users_instance(void)
{
    char *text = query(OWNER_QUERY);
    uint64_t owner;
    const bool is_foreign = text && ppi_parse_count(text, &owner) && owner != getuid();
    free(text);
    return is_foreign;
}

/* "core[0-3],gpu0" has the syntax of a node list, and expands to core0, core1 and so on. */
static bool count_cores(const char *resources, uint32_t *cores)
{
    struct ppi_nodelist list;
    if (ppi_nodelist_expand(resources, "a list of resources", &list) != PP_OK)
        return false;
    *cores = 0;
    for (size_t i = 0; i < list.count; i++)
        *cores += starts_with(list.names[i], "core");
    ppi_nodelist_free(&list);
    return true;
}

/* Parses one set such as "rank[0-1]/core[0-3]" into `cores`, which has an item for each broker. */
static bool parse_set(char *set, uint32_t *cores, size_t brokers)
{
    const char *ranks = strsep(&set, "/");
    if (!set)
        return fail("flux lists the resources '%.200s' without their brokers", ranks);
    uint32_t count;
    struct ppi_nodelist list;
    if (!count_cores(set, &count) ||
        ppi_nodelist_expand(ranks, "a list of brokers", &list) != PP_OK)
        return false;
    bool ok = true;
    for (size_t i = 0; ok && i < list.count; i++) {
        const char *name = list.names[i];
        uint64_t rank;
        if (starts_with(name, "rank") && ppi_parse_count(name + strlen("rank"), &rank) &&
            rank < brokers)
            cores[rank] = count;
        else
            ok = fail("flux lists resources of '%s', which has no host", name);
    }
    ppi_nodelist_free(&list);
    return ok;
}

static bool add_cores(struct hosts *hosts, const struct ppi_nodelist *brokers, const char *command)
{
    char *sets = query(command), *rest = sets;
    uint32_t *cores = allocate(brokers->count, sizeof *cores);
    bool ok = sets;
    for (char *set; ok && (set = strtok_r(rest, " \n", &rest));)
        ok = parse_set(set, cores, brokers->count);
    for (size_t i = 0; ok && i < brokers->count; i++)
        ok = cores[i] == 0 || hosts_add(hosts, brokers->names[i], 0, cores[i]);
    free(cores);
    free(sets);
    return ok && (hosts->count > 0 || fail("`%s` lists no cores", command));
}

/* An instance without a scheduler cannot list its cores, but all its hosts are still the user's. */
static bool add_instance(struct hosts *hosts, const struct ppi_nodelist *brokers)
{
    if (add_cores(hosts, brokers, INSTANCE_QUERY))
        return true;
    fprintf(stderr, "pprun: warning: taking Flux's hosts without their numbers of cores: %s\n",
            pp_last_error());
    hosts_free(hosts);
    for (size_t i = 0; i < brokers->count; i++)
        if (!hosts_add(hosts, brokers->names[i], 0, 0))
            return false;
    return true;
}

bool hosts_add_flux(struct hosts *hosts, const char *uri)
{
    (void)uri; /* The flux command inherits it. */
    char *hostlist = query(HOSTS_QUERY);
    struct ppi_nodelist brokers;
    bool ok = hostlist && ppi_nodelist_expand(hostlist, "its hostlist", &brokers) == PP_OK;
    free(hostlist);
    if (!ok)
        return false;
    if (nonempty_variable("FLUX_JOB_ID"))
        ok = add_cores(hosts, &brokers, JOB_QUERY);
    else if (!is_another_users_instance())
        ok = add_instance(hosts, &brokers);
    ppi_nodelist_free(&brokers);
    return ok;
}
