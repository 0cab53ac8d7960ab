/* Recognises each launcher by its environment variables. */
#include "bootstrap/launchers/launcher.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/units.h"
#include "bootstrap/launchers/ancestors.h"
#include "bootstrap/launchers/nodelist.h"
#include "system/hash.h"

/* If several launchers have left variables, and nothing shows which is innermost, the first wins.
 */
enum kind { BY_SETTINGS, BY_PMIX, BY_PMI, BY_TORCHRUN, BY_SLURM, BY_NOBODY };

/* If the launcher gives no port, the root takes the first free one of a few ports that every rank
 * derives from the job's name. They lie below the ephemeral ports and Kubernetes' node ports. */
enum { DERIVED_PORTS = 8, FIRST_DERIVED_PORT = 20000, LAST_DERIVED_PORT = 29999 };

/* Slurm numbers its batch, external and interactive steps from here up. Their one process sees the
 * task count of the whole allocation. */
#define SLURM_SPECIAL_STEPS UINT64_C(0xfffffff0)

/* An empty variable counts as unset, as it does in the shell. */
static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *variable_or(const char *name, const char *fallback)
{
    const char *value = variable(name);
    return value ? value : fallback;
}

static bool variable_count(const char *name, uint64_t *count)
{
    return ppi_parse_count(variable_or(name, ""), count);
}

pp_status ppi_launcher_number(const char *name, int least, int most, int *number)
{
    uint64_t count;
    if (!variable_count(name, &count) || count < (uint64_t)least || count > (uint64_t)most)
        return ppi_fail(PP_ERR_BOOTSTRAP, "%s is '%.64s', but must be a number from %d to %d", name,
                        variable_or(name, ""), least, most);
    *number = (int)count;
    return PP_OK;
}

static bool has_pmix(void)
{
    /* There is one of these for each version of the protocol. */
    static const char server[] = "PMIX_SERVER_URI";
    bool has_server = false;
    for (char **entry = environ; entry && *entry; entry++)
        has_server |= strncmp(*entry, server, strlen(server)) == 0;
    return has_server && variable("PMIX_RANK") && variable("PMIX_NAMESPACE");
}

int ppi_launcher_pmi_socket(void)
{
    uint64_t fd;
    struct stat about;
    bool is_socket = variable_count("PMI_FD", &fd) && fd <= INT32_MAX &&
                     fstat((int)fd, &about) == 0 && S_ISSOCK(about.st_mode);
    return is_socket ? (int)fd : -1;
}

/* A rank's own child inherits the variables, but seldom the socket. */
static bool has_pmi(void)
{
    return variable("PMI_RANK") && variable("PMI_SIZE") && ppi_launcher_pmi_socket() >= 0;
}

static bool has_torchrun(void)
{
    return variable("RANK") && variable("WORLD_SIZE") && variable("MASTER_ADDR") &&
           variable("MASTER_PORT");
}

/* The name of the variable that best lists the step's hosts. It may be unset. */
static const char *slurm_list_name(void)
{
    static const char *const names[] = {"SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST",
                                        "SLURM_NODELIST"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (variable(names[i]))
            return names[i];
    return names[0];
}

static bool has_slurm(void)
{
    uint64_t step;
    return variable("SLURM_PROCID") && variable(slurm_list_name()) &&
           (variable_count("SLURM_STEP_ID", &step) || variable_count("SLURM_STEPID", &step)) &&
           step < SLURM_SPECIAL_STEPS;
}

static const struct {
    const char *name;
    bool (*is_present)(void);
    const char *marker; /* A variable that the launcher sets for each process that it starts. */
    const struct ppi_process_manager *manager;
} launchers[] = {
    [BY_SETTINGS] = {"PP_RANK and PP_SIZE", NULL, "PP_RANK", NULL},
    [BY_PMIX] = {"PMIx", has_pmix, "PMIX_NAMESPACE", &ppi_pmix},
    [BY_PMI] = {"PMI", has_pmi, "PMI_FD", &ppi_pmi},
    [BY_TORCHRUN] = {"torchrun's variables", has_torchrun, "RANK", NULL},
    [BY_SLURM] = {"Slurm's variables", has_slurm, "SLURM_STEP_ID", NULL},
    [BY_NOBODY] = {"no launcher", NULL, NULL, NULL},
};

static enum kind innermost(void)
{
    enum kind present[BY_NOBODY];
    const char *markers[BY_NOBODY];
    size_t count = 0;
    for (enum kind kind = BY_PMIX; kind < BY_NOBODY; kind++) {
        if (launchers[kind].is_present()) {
            present[count] = kind;
            markers[count++] = launchers[kind].marker;
        }
    }
    if (count == 0)
        return BY_NOBODY;
    return present[count == 1 ? 0 : ppi_newest_variable(markers, count)];
}

const struct ppi_process_manager *ppi_launcher_process_manager(void)
{
    return launchers[innermost()].manager;
}

static pp_status read_settings(const struct ppi_settings *settings, struct ppi_launcher *launcher)
{
    const char *lacking = settings->size == PPI_UNSET   ? "PP_SIZE"
                          : settings->size == 1         ? NULL
                          : settings->rank == PPI_UNSET ? "PP_RANK"
                          : !settings->root             ? "PP_ROOT"
                                                        : NULL;
    if (lacking)
        return ppi_fail(PP_ERR_BOOTSTRAP,
                        "%s is not set, but ranks that are started by hand need all of PP_RANK, "
                        "PP_SIZE and PP_ROOT",
                        lacking);
    launcher->may_be_pprun = ppi_settings_origin(settings, "rank") == PPI_FROM_ENVIRONMENT;
    launcher->size = (int)settings->size;
    launcher->rank = settings->size == 1 ? 0 : (int)settings->rank;
    launcher->is_root = launcher->rank == 0;
    return PP_OK;
}

static void derive_root(const struct ppi_settings *settings, const char *host, int taken_port,
                        struct ppi_launcher *launcher)
{
    if (settings->root)
        return;
    struct ppi_port_range range = settings->port_range;
    if (range.first == 0)
        range = (struct ppi_port_range){FIRST_DERIVED_PORT, LAST_DERIVED_PORT};
    const uint32_t width = range.last - range.first + 1U;
    const uint32_t start = (uint32_t)(ppi_hash(launcher->job) % width);
    bool bare_v6 = strchr(host, ':') && *host != '[';
    size_t at = 0;
    for (uint32_t i = 0; i < DERIVED_PORTS && i < width; i++) {
        uint32_t port = range.first + (start + i) % width;
        if (port != (uint32_t)taken_port || width == 1)
            at += (size_t)snprintf(launcher->derived_root + at, sizeof launcher->derived_root - at,
                                   bare_v6 ? "%s[%.255s]:%u" : "%s%.255s:%u", at ? "," : "", host,
                                   port);
    }
    launcher->root = launcher->derived_root;
}

static pp_status read_torchrun(const struct ppi_settings *settings, struct ppi_launcher *launcher)
{
    int store_port;
    pp_status status = ppi_launcher_number("WORLD_SIZE", 1, PPI_MAX_RANKS, &launcher->size);
    if (status == PP_OK)
        status = ppi_launcher_number("RANK", 0, launcher->size - 1, &launcher->rank);
    if (status == PP_OK)
        status = ppi_launcher_number("MASTER_PORT", 0, UINT16_MAX, &store_port);
    if (status != PP_OK)
        return status;

    uint64_t here = 0;
    launcher->spans_hosts =
        variable_count("LOCAL_WORLD_SIZE", &here) && here < (uint64_t)launcher->size;
    launcher->is_root = launcher->rank == 0;
    snprintf(launcher->job, sizeof launcher->job, "torchrun %d", store_port);
    derive_root(settings,
                here == (uint64_t)launcher->size ? "localhost" : variable_or("MASTER_ADDR", ""),
                store_port, launcher);
    return PP_OK;
}

static pp_status read_slurm_size(int *size)
{
    const char *counts = variable("SLURM_STEP_TASKS_PER_NODE");
    if (variable("SLURM_STEP_NUM_TASKS"))
        return ppi_launcher_number("SLURM_STEP_NUM_TASKS", 1, PPI_MAX_RANKS, size);
    if (!counts)
        return ppi_launcher_number("SLURM_NTASKS", 1, PPI_MAX_RANKS, size);

    int *tasks;
    size_t hosts;
    pp_status status = ppi_task_counts_expand(counts, "SLURM_STEP_TASKS_PER_NODE", &tasks, &hosts);
    if (status != PP_OK)
        return status;
    uint64_t total = 0;
    for (size_t i = 0; i < hosts; i++)
        total += (uint64_t)tasks[i];
    free(tasks);
    if (total == 0 || total > PPI_MAX_RANKS)
        return ppi_fail(PP_ERR_BOOTSTRAP, "SLURM_STEP_TASKS_PER_NODE must add up to from 1 to %d",
                        PPI_MAX_RANKS);
    *size = (int)total;
    return PP_OK;
}

static pp_status read_slurm(const struct ppi_settings *settings, struct ppi_launcher *launcher)
{
    struct ppi_nodelist hosts;
    pp_status status = read_slurm_size(&launcher->size);
    if (status == PP_OK)
        status = ppi_launcher_number("SLURM_PROCID", 0, launcher->size - 1, &launcher->rank);
    if (status == PP_OK)
        status = ppi_nodelist_expand(variable_or(slurm_list_name(), ""), slurm_list_name(), &hosts);
    if (status != PP_OK)
        return status;

    launcher->is_root = launcher->rank == 0;
    /* Only the list's first host is known to all, and in this layout rank 0 may be on any. */
    if (!settings->root && strcmp(variable_or("SLURM_DISTRIBUTION", ""), "arbitrary") == 0) {
        launcher->is_root = strcmp(variable_or("SLURM_NODEID", ""), "0") == 0 &&
                            strcmp(variable_or("SLURM_LOCALID", ""), "0") == 0;
        launcher->root_name = "the first node's first rank";
    }
    launcher->spans_hosts = hosts.count > 1;
    snprintf(launcher->job, sizeof launcher->job, "slurm %.32s.%.32s",
             variable_or("SLURM_JOB_ID", ""), variable_or("SLURM_STEP_ID", ""));
    derive_root(settings, hosts.count == 1 ? "localhost" : hosts.names[0], 0, launcher);
    ppi_nodelist_free(&hosts);
    return PP_OK;
}

/* Several jobs of one, where the user meant one job of several, is a hard fault to see. */
static void warn_of_lost_launcher(const struct ppi_settings *settings, const struct ppi_log *log)
{
    uint64_t size;
    if (variable_count("PMI_SIZE", &size) && size > 1)
        ppi_log(log, PP_LOG_WARN,
                "PMI_SIZE is set, but PMI_FD is not an open socket, so this is a job of one");
    else if (settings->root)
        ppi_log(log, PP_LOG_WARN,
                "PP_ROOT is set, but PP_RANK and PP_SIZE are not, so this is a job of one");
}

/* The settings win, but for a PP_RANK that a launcher with a server of its own merely passed on. */
static enum kind choose(const struct ppi_settings *settings)
{
    if (settings->rank == PPI_UNSET && settings->size == PPI_UNSET)
        return innermost();
    if (ppi_settings_origin(settings, "rank") != PPI_FROM_ENVIRONMENT)
        return BY_SETTINGS;
    enum kind other = innermost();
    const char *const markers[] = {launchers[BY_SETTINGS].marker, launchers[other].marker};
    return launchers[other].manager && ppi_newest_variable(markers, 2) == 1 ? other : BY_SETTINGS;
}

pp_status ppi_launcher_find(const struct ppi_settings *settings, const struct ppi_log *log,
                            struct ppi_launcher *launcher)
{
    enum kind kind = choose(settings);
    *launcher = (struct ppi_launcher){.manager = launchers[kind].manager,
                                      .name = launchers[kind].name,
                                      .size = 1,
                                      .root_name = "rank 0",
                                      .root = settings->root};
    if (launcher->manager)
        return launcher->manager->identify(settings->bootstrap_timeout, &launcher->rank,
                                           &launcher->size);
    if (kind == BY_SETTINGS)
        return read_settings(settings, launcher);
    if (kind == BY_TORCHRUN)
        return read_torchrun(settings, launcher);
    if (kind == BY_SLURM)
        return read_slurm(settings, launcher);
    if (kind == BY_NOBODY)
        warn_of_lost_launcher(settings, log);
    return PP_OK;
}
