/* Recognises each launcher by its environment variables, and chooses among nested launchers. */
#include "bootstrap/launchers/launcher.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "bootstrap/launchers/environment.h"
#include "bootstrap/launchers/rank_only.h"
#include "bootstrap/launchers/slurm.h"
#include "system/hash.h"

/* If the launcher gives no port, the root takes the first free one of a few ports that every rank
 * derives from the job's name. They lie below the ephemeral ports and Kubernetes' node ports. */
enum { DERIVED_PORTS = 8, FIRST_DERIVED_PORT = 20000, LAST_DERIVED_PORT = 29999 };

static bool has_pmix(void)
{
    /* There is one such variable for each version of the protocol. */
    static const char server[] = "PMIX_SERVER_URI";
    bool has_server = false;
    for (char **entry = environ; entry && *entry; entry++)
        has_server |= strncmp(*entry, server, strlen(server)) == 0;
    return has_server && ppi_variable("PMIX_RANK") && ppi_variable("PMIX_NAMESPACE");
}

/* A rank's own child inherits the variables, but seldom the socket. */
static bool has_pmi_socket(void)
{
    return ppi_variable("PMI_RANK") && ppi_variable("PMI_SIZE") && ppi_pmi_inherited_socket() >= 0;
}

static bool has_pmi_port(void)
{
    return ppi_variable("PMI_PORT") && ppi_variable("PMI_ID");
}

static bool has_torchrun(void)
{
    return ppi_variable("RANK") && ppi_variable("WORLD_SIZE") && ppi_variable("MASTER_ADDR") &&
           ppi_variable("MASTER_PORT");
}

static pp_status read_torchrun(const struct ppi_settings *settings, struct ppi_launcher *launcher)
{
    (void)settings;
    pp_status status = ppi_variable_number("WORLD_SIZE", 1, PPI_MAX_RANKS, &launcher->size);
    if (status == PP_OK)
        status = ppi_variable_number("RANK", 0, launcher->size - 1, &launcher->rank);
    if (status == PP_OK)
        status = ppi_variable_number("MASTER_PORT", 0, UINT16_MAX, &launcher->taken_port);
    /* Only LOCAL_WORLD_SIZE can show that the job is on one host. MASTER_ADDR cannot, because
     * Kubernetes operators set it to localhost on rank 0, and to rank 0's name on the others. */
    uint64_t local_size;
    launcher->spans_hosts = !ppi_variable_count("LOCAL_WORLD_SIZE", &local_size) ||
                            local_size != (uint64_t)launcher->size;
    launcher->is_root = launcher->rank == 0;
    snprintf(launcher->job, sizeof launcher->job, "torchrun %d", launcher->taken_port);
    snprintf(launcher->root_host, sizeof launcher->root_host, "%s",
             launcher->spans_hosts ? ppi_variable("MASTER_ADDR") : "localhost");
    launcher->advice = "WORLD_SIZE must count the processes that run the program, and MASTER_ADDR "
                       "must lead each of them to rank 0's host";
    return status;
}

/* A launcher has either a process manager, or a function that reads its variables. If several have
 * left variables, and nothing shows which is innermost, the first wins. */
static const struct kind {
    const char *name;
    bool (*is_present)(void);
    const char *marker; /* A variable that the launcher sets for each process that it starts. */
    const struct ppi_process_manager *manager;
    pp_status (*read)(const struct ppi_settings *settings, struct ppi_launcher *launcher);
} kinds[] = {
    {"PMIx", has_pmix, "PMIX_NAMESPACE", &ppi_pmix, NULL},
    {"PMI", has_pmi_socket, "PMI_FD", &ppi_pmi, NULL},
    {"PMI", has_pmi_port, "PMI_PORT", &ppi_pmi, NULL},
    {"torchrun's variables", has_torchrun, "RANK", NULL, read_torchrun},
    {"Slurm's variables", ppi_slurm_is_present, "SLURM_STEP_ID", NULL, ppi_slurm_read},
};

/* Launchers nest, as when srun starts torchrun. Returns NULL if there is no launcher. */
static const struct kind *innermost(void)
{
    const struct kind *found = NULL;
    for (const struct kind *kind = kinds; kind < kinds + sizeof kinds / sizeof *kinds; kind++)
        if (kind->is_present() && (!found || ppi_variable_is_newer(kind->marker, found->marker)))
            found = kind;
    return found;
}

/* Whether the launcher is the srun that started the interactive shell in which this process runs.
 */
static bool is_shell_of_srun(const struct kind *kind)
{
    return kind && ppi_slurm_is_interactive() &&
           !ppi_variable_is_newer(kind->marker, "SLURM_STEP_ID");
}

const struct ppi_process_manager *ppi_launcher_process_manager(void)
{
    const struct kind *kind = innermost();
    return kind && !is_shell_of_srun(kind) ? kind->manager : NULL;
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
    launcher->name = "PP_RANK and PP_SIZE";
    launcher->may_be_pprun = ppi_settings_origin(settings, "rank") == PPI_FROM_ENVIRONMENT;
    launcher->size = (int)settings->size;
    launcher->rank = settings->size == 1 ? 0 : (int)settings->rank;
    launcher->is_root = launcher->rank == 0;
    return PP_OK;
}

static void derive_root(const struct ppi_settings *settings, struct ppi_launcher *launcher)
{
    const char *host = launcher->root_host;
    struct ppi_port_range range = settings->port_range;
    if (range.first == 0)
        range = (struct ppi_port_range){FIRST_DERIVED_PORT, LAST_DERIVED_PORT};
    const uint32_t width = range.last - range.first + 1U;
    const uint32_t start = (uint32_t)(ppi_hash(launcher->job) % width);
    bool bare_v6 = strchr(host, ':') && *host != '[';
    size_t at = 0;
    for (uint32_t i = 0; i < DERIVED_PORTS && i < width; i++) {
        uint32_t port = range.first + (start + i) % width;
        if (port != (uint32_t)launcher->taken_port || width == 1)
            at += (size_t)snprintf(launcher->derived_root + at, sizeof launcher->derived_root - at,
                                   bare_v6 ? "%s[%.255s]:%u" : "%s%.255s:%u", at ? "," : "", host,
                                   port);
    }
    launcher->root = launcher->derived_root;
}

/* The settings win, except for a PP_RANK that a process manager has merely passed on. */
static bool do_settings_win(const struct ppi_settings *settings, const struct kind *kind)
{
    if (settings->rank == PPI_UNSET && settings->size == PPI_UNSET)
        return false;
    return ppi_settings_origin(settings, "rank") != PPI_FROM_ENVIRONMENT || !kind ||
           !kind->manager || !ppi_variable_is_newer(kind->marker, "PP_RANK");
}

/* Such a launcher may run inside a Slurm step, as Flux often does. Beside any other launcher's
 * variables, its variables are either older or part of the same launch. */
static const struct ppi_rank_only_launcher *find_rank_only(const struct kind *kind)
{
    const struct ppi_rank_only_launcher *found = ppi_rank_only_find();
    return !kind || (found && !found->is_doubtful && kind->read == ppi_slurm_read &&
                     ppi_variable_is_newer(found->rank_variable, kind->marker))
               ? found
               : NULL;
}

pp_status ppi_launcher_find(const struct ppi_settings *settings, const struct ppi_log *log,
                            struct ppi_launcher *launcher)
{
    *launcher = (struct ppi_launcher){
        .name = "no launcher", .size = 1, .root_name = "rank 0", .root = settings->root};
    const struct kind *kind = innermost();
    const struct ppi_rank_only_launcher *rank_only = find_rank_only(kind);
    pp_status status = PP_OK;
    uint64_t tasks = 1;
    if (rank_only && settings->rank == PPI_UNSET) {
        status = ppi_rank_only_read(rank_only, settings, log, launcher);
    } else if (do_settings_win(settings, kind)) {
        status = read_settings(settings, launcher);
    } else if (is_shell_of_srun(kind)) {
        if (ppi_variable_count("SLURM_STEP_NUM_TASKS", &tasks) && tasks > 1)
            ppi_log(
                log, PP_LOG_WARN,
                "this process was started from the shell of srun --pty, and Slurm's other tasks "
                "do not run it, so this is a job of one; for more ranks, use srun --overlap or "
                "pprun");
    } else if (kind) {
        launcher->name = kind->name;
        launcher->manager = kind->manager;
        status = kind->manager ? kind->manager->identify(settings->bootstrap_timeout,
                                                         &launcher->rank, &launcher->size)
                               : kind->read(settings, launcher);
        if (status == PP_OK && !kind->manager && !settings->root)
            derive_root(settings, launcher);
    }
    if (status == PP_OK && !kind && settings->root && settings->size == PPI_UNSET &&
        launcher->size == 1)
        ppi_log(log, PP_LOG_WARN,
                "PP_ROOT is set, but PP_RANK and PP_SIZE are not, so this is a job of one");
    return status;
}
