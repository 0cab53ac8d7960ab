/* Keeps the ranks of a launcher that cannot be used from becoming separate jobs of one in silence.
 */
#include "bootstrap/launchers/rank_only.h"

#include "base/error.h"
#include "bootstrap/launchers/environment.h"

static const struct ppi_rank_only_launcher launchers[] = {
    /* Only some releases of PALS give the size, and no variable of ALPS does. */
    {"Cray PALS", "PALS_RANKID", "PMI_SIZE", "set PALS_PMI=pmix", false},
    {"Cray ALPS", "ALPS_APP_PE", "PMI_SIZE", "use pp_start_with", false},
    {"jsrun", "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", "keep its PMIX_ variables", false},
    {"Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "keep its PMIX_ variables", false},
    {"MVAPICH", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "use mpiexec.hydra", false},
    {"Flux", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", "give flux run -o pmi=simple", false},
    {"a PMI launcher", "PMI_RANK", "PMI_SIZE", "keep the socket in PMI_FD open", true},
    {"a PMIx launcher", "PMIX_RANK", "PMI_SIZE", "keep its other PMIX_ variables", true},
    {"a launcher of torch's", "RANK", "WORLD_SIZE", "set MASTER_ADDR and MASTER_PORT", true},
    {"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "keep its other SLURM_ variables", true},
};

const struct ppi_rank_only_launcher *ppi_rank_only_find(void)
{
    for (size_t i = 0; i < sizeof launchers / sizeof *launchers; i++) {
        const struct ppi_rank_only_launcher *each = &launchers[i];
        uint64_t rank;
        /* A doubtful rank 0 with no size is no evidence: every batch script has SLURM_PROCID=0. */
        if (ppi_variable_count(each->rank_variable, &rank) &&
            (!each->is_doubtful || rank > 0 || ppi_variable(each->size_variable)))
            return each;
    }
    return NULL;
}

pp_status ppi_rank_only_read(const struct ppi_rank_only_launcher *found,
                             const struct ppi_settings *settings, const struct ppi_log *log,
                             struct ppi_launcher *launcher)
{
    uint64_t rank = 0, size = settings->size;
    ppi_variable_count(found->rank_variable, &rank);
    const bool knows_size = size != PPI_UNSET || ppi_variable_count(found->size_variable, &size);
    if (knows_size && size <= 1)
        return PP_OK;
    if (knows_size && size <= PPI_MAX_RANKS && settings->root) {
        launcher->name = found->name;
        launcher->size = (int)size;
        launcher->is_root = rank == 0;
        return ppi_variable_number(found->rank_variable, 0, launcher->size - 1, &launcher->rank);
    }
    struct ppi_error problem;
    ppi_error_set(
        &problem,
        "%s started this process (%s is %s), but gave it no way to reach the other ranks; "
        "%s, or set PP_ROOT=HOST:PORT to rank 0's host%s. To run alone, set PP_SIZE=1",
        found->name, found->rank_variable, ppi_variable(found->rank_variable), found->remedy,
        knows_size ? "" : " and PP_SIZE to the number of ranks");
    /* With no size, rank 0 may be the only rank. */
    if (settings->size != PPI_UNSET || (!found->is_doubtful && (knows_size || rank > 0)))
        return ppi_fail(PP_ERR_BOOTSTRAP, "%s", problem.text);
    ppi_log(log, PP_LOG_WARN, "%s. None of that is set, so this is a job of one", problem.text);
    return PP_OK;
}
