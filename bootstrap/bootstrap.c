/* Joins a job: finds the launcher, runs the address exchange, and starts the monitor thread. */
#include "bootstrap/bootstrap.h"

#include <stdlib.h>
#include <string.h>

#include "bootstrap/exchange/allgather.h"
#include "bootstrap/exchange/exchange.h"
#include "bootstrap/monitor.h"
#include "bootstrap/tree/abort.h"
#include "system/deadline.h"
#include "system/descriptors.h"
#include "system/net/host_list.h"
#include "system/random.h"

/* The tree, the root's second listener with its backlog, and the descriptors that name look-ups and
 * other libraries open briefly. */
enum { OWN_DESCRIPTORS = PPI_TREE_FDS + 1 + PPI_TREE_BACKLOG + 32 };

pp_status ppi_bootstrap_check(const struct ppi_settings *settings)
{
    if (settings->root && !ppi_host_list_is_valid(settings->root))
        return ppi_fail(PP_ERR_CONFIG,
                        "root (PP_ROOT) is '%.300s', but must be host:port, such as node1:5000 or "
                        "[fd00::1]:5000, or several with commas between",
                        settings->root);
    return PP_OK;
}

static struct ppi_bootstrap *create(const struct ppi_settings *settings, int rank, int size)
{
    struct ppi_bootstrap *bootstrap = calloc(1, sizeof *bootstrap);
    if (bootstrap)
        ppi_tree_init(&bootstrap->tree, settings, rank, size);
    ppi_descriptors_reserve(OWN_DESCRIPTORS);
    return bootstrap;
}

/* `status` is the outcome of the exchange, and `method` names the launcher for the log. */
static pp_status finish_joining(struct ppi_bootstrap **bootstrap, pp_status status,
                                const char *method, const struct ppi_log *log,
                                struct ppi_identity *identity)
{
    struct ppi_tree *tree = &(*bootstrap)->tree;
    if (status == PP_OK)
        status = tree->size > 1 ? ppi_monitor_start(*bootstrap)
                                : ppi_random(&tree->key, sizeof tree->key);
    if (status != PP_OK) {
        ppi_tree_fail(tree, pp_last_error());
        ppi_bootstrap_leave(*bootstrap);
        *bootstrap = NULL;
        return status;
    }
    /* The token is derived from the key, so that no proof made for a link works on a lifeline. */
    const struct ppi_key token = ppi_sign(&tree->key, "token", "", 0);
    *identity = (struct ppi_identity){
        .rank = tree->rank, .size = tree->size, .lost_ranks = tree->lost_ranks};
    memcpy(identity->token, token.bytes, sizeof identity->token);
    if (tree->size > 1) {
        ppi_contact_table_other_hosts(&tree->contacts, tree->rank, &identity->other_hosts);
        identity->is_behind_nat = tree->contacts.by_rank[tree->rank].is_behind_nat;
    }
    struct ppi_log ranks_log = *log;
    ranks_log.rank = tree->rank;
    ppi_log(&ranks_log, PP_LOG_INFO, "rank %d of %d, by %s", tree->rank, tree->size, method);
    return PP_OK;
}

pp_status ppi_bootstrap_join(const struct ppi_settings *settings, const struct ppi_log *log,
                             struct ppi_bootstrap **bootstrap, struct ppi_identity *identity)
{
    *bootstrap = NULL;
    struct ppi_launcher launcher;
    pp_status status = ppi_launcher_find(settings, log, &launcher);
    if (status != PP_OK)
        return status;
    *bootstrap = create(settings, launcher.rank, launcher.size);
    if (!*bootstrap)
        return ppi_out_of_memory("start-up");
    struct ppi_tree *tree = &(*bootstrap)->tree;
    (*bootstrap)->pprun.is_launcher = launcher.may_be_pprun;
    tree->finalize_launcher = launcher.manager ? launcher.manager->finalize : NULL;
    if (launcher.size > 1 && launcher.may_be_pprun)
        ppi_inquiry_begin(&tree->inquiry);
    if (launcher.size > 1)
        status = launcher.manager ? ppi_exchange_through_launcher(tree, launcher.manager)
                                  : ppi_exchange_at_fixed_root(tree, &launcher);
    return finish_joining(bootstrap, status, launcher.name, log, identity);
}

pp_status ppi_bootstrap_adopt(const struct ppi_settings *settings, const struct ppi_log *log,
                              int rank, int size, pp_exchange exchange, void *user,
                              struct ppi_bootstrap **bootstrap, struct ppi_identity *identity)
{
    *bootstrap = create(settings, rank, size);
    if (!*bootstrap)
        return ppi_decline_exchange(rank, size, exchange, user);
    (*bootstrap)->is_adopted = true;
    const pp_status status =
        size > 1 ? ppi_exchange_through_program(&(*bootstrap)->tree, exchange, user) : PP_OK;
    return finish_joining(bootstrap, status, "the program's exchange", log, identity);
}

pp_status ppi_bootstrap_allgather(struct ppi_bootstrap *bootstrap, const void *mine,
                                  void *everyones, size_t size)
{
    struct ppi_tree *tree = &bootstrap->tree;
    pthread_mutex_lock(&tree->lock);
    const pp_status status =
        ppi_tree_allgather(tree, mine, everyones, size, ppi_deadline_in(tree->timeout));
    if (status != PP_OK)
        ppi_tree_fail(tree, pp_last_error());
    pthread_mutex_unlock(&tree->lock);
    return status;
}

void ppi_bootstrap_abort(struct ppi_bootstrap *bootstrap, int exit_code)
{
    ppi_abort_flush_output();
    if (bootstrap ? bootstrap->pprun.is_launcher : getenv("PP_RANK") != NULL) {
        ppi_pprun_abort(exit_code);
    } else if (!bootstrap || bootstrap->is_adopted) {
        /* Before a start, only the launcher knows the other ranks. After pp_start_with, the
         * launcher would take the exit of a rank that uses MPI for a crash, and report another exit
         * code. */
        const struct ppi_process_manager *manager = ppi_launcher_process_manager();
        if (manager)
            manager->abort(exit_code);
        else if (bootstrap)
            ppi_pprun_abort(exit_code);
    }
    if (bootstrap)
        ppi_abort_job(&bootstrap->tree, exit_code);
    ppi_abort_exit(exit_code);
}

void ppi_bootstrap_leave(struct ppi_bootstrap *bootstrap)
{
    if (!bootstrap)
        return;
    ppi_monitor_stop(bootstrap);
    ppi_tree_free(&bootstrap->tree);
    ppi_pprun_note_port_closed(&bootstrap->pprun);
    free(bootstrap);
}
