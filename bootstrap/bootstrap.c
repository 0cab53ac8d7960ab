/* Joins a job: finds the launcher, brings the ranks to the meeting, and keeps the tree. */
#include "bootstrap/bootstrap.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bootstrap/exchange/allgather.h"
#include "bootstrap/exchange/fixed_root.h"
#include "bootstrap/exchange/published_root.h"
#include "bootstrap/launchers/launcher.h"
#include "bootstrap/launchers/pprun.h"
#include "bootstrap/membership/detector.h"
#include "bootstrap/membership/thread.h"
#include "bootstrap/tree/abort.h"
#include "system/alarm.h"
#include "system/deadline.h"
#include "system/descriptors.h"
#include "system/net/host_list.h"
#include "system/random.h"

/* The lifelines, two listeners and their backlogs, and what look-ups and libraries open for a
 * moment. */
enum { OWN_DESCRIPTORS = PPI_TREE_FDS + 1 + PPI_TREE_BACKLOG + 32 };

struct ppi_bootstrap {
    struct ppi_tree tree;
    bool under_pprun, adopted;
    bool pprun_awaits_close;
    atomic_bool has_lost_a_peer;
    ppi_loss_reporter report; /* Under the tree's lock. */
    void *context;
};

pp_status ppi_bootstrap_check(const struct ppi_settings *settings)
{
    if (settings->root && !ppi_host_list_is_valid(settings->root))
        return ppi_fail(PP_ERR_CONFIG,
                        "root (PP_ROOT) is '%.300s', but must be host:port, such as node1:5000 or "
                        "[fd00::1]:5000, or several with commas between",
                        settings->root);
    return PP_OK;
}

static const struct ppi_process_manager *courier_of(enum ppi_launcher_kind kind)
{
    return kind == PPI_BY_PMIX ? &ppi_pmix : kind == PPI_BY_PMI ? &ppi_pmi : NULL;
}

static pp_status identify(struct ppi_tree *tree, struct ppi_identity *identity)
{
    *identity = (struct ppi_identity){.rank = tree->rank, .size = tree->size};
    if (tree->size == 1)
        return ppi_random(identity->token, sizeof identity->token);
    /* Derived, so that nothing made from the token can stand in for a proof of the key. */
    const struct ppi_key token = ppi_sign(&tree->key, "token", "", 0);
    memcpy(identity->token, token.bytes, sizeof identity->token);
    return PP_OK;
}

static pp_status finish(struct ppi_bootstrap **bootstrap, pp_status status, const char *how,
                        const struct ppi_log *log, struct ppi_identity *identity)
{
    if (status == PP_OK)
        status = identify(&(*bootstrap)->tree, identity);
    if (status == PP_OK) {
        struct ppi_log ranks_log = *log;
        ranks_log.rank = identity->rank;
        ppi_log(&ranks_log, PP_LOG_INFO, "rank %d of %d, by %s", identity->rank, identity->size,
                how);
        return PP_OK;
    }
    ppi_bootstrap_leave(*bootstrap);
    *bootstrap = NULL;
    return status;
}

static struct ppi_bootstrap *create(const struct ppi_settings *settings, int rank, int size)
{
    struct ppi_bootstrap *bootstrap = calloc(1, sizeof *bootstrap);
    if (bootstrap)
        ppi_tree_init(&bootstrap->tree, settings, rank, size);
    ppi_descriptors_reserve(OWN_DESCRIPTORS);
    return bootstrap;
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
    (*bootstrap)->under_pprun = launcher.kind == PPI_BY_SETTINGS &&
                                ppi_settings_origin(settings, "rank") == PPI_FROM_ENVIRONMENT;

    if ((*bootstrap)->under_pprun && launcher.size > 1)
        ppi_inquiry_begin(&(*bootstrap)->tree.inquiry);
    const struct ppi_process_manager *courier = courier_of(launcher.kind);
    if (courier)
        status = ppi_exchange_through_launcher(&(*bootstrap)->tree, courier);
    else if (launcher.size > 1)
        status = ppi_exchange_at_fixed_root(&(*bootstrap)->tree, &launcher);
    return finish(bootstrap, status, launcher.name, log, identity);
}

pp_status ppi_bootstrap_adopt(const struct ppi_settings *settings, const struct ppi_log *log,
                              int rank, int size, pp_exchange exchange, void *user,
                              struct ppi_bootstrap **bootstrap, struct ppi_identity *identity)
{
    *bootstrap = create(settings, rank, size);
    if (!*bootstrap)
        return ppi_decline_exchange(rank, size, exchange, user);
    (*bootstrap)->adopted = true;
    pp_status status =
        size > 1 ? ppi_exchange_through_program(&(*bootstrap)->tree, exchange, user) : PP_OK;
    return finish(bootstrap, status, "the program's exchange", log, identity);
}

pp_status ppi_bootstrap_allgather(struct ppi_bootstrap *bootstrap, const void *mine,
                                  void *everyones, size_t size)
{
    struct ppi_tree *tree = &bootstrap->tree;
    pthread_mutex_lock(&tree->lock);
    pp_status status = ppi_tree_allgather(tree, mine, everyones, size,
                                          ppi_deadline_in(tree->settings->bootstrap_timeout));
    if (status != PP_OK)
        ppi_tree_spread_failure(tree, status);
    pthread_mutex_unlock(&tree->lock);
    return status;
}

/* pprun also ends ranks that have not joined, and tells an abort with code 0 from success. */
static void ask_pprun_to_abort(int exit_code)
{
    char code[16];
    snprintf(code, sizeof code, "%d", exit_code);
    ppi_pprun_tell(code);
}

/* This rank may now fail before pprun sees the peer end, and must not get the blame. */
static void tell_pprun_of_loss(struct ppi_bootstrap *bootstrap, int peer)
{
    if (bootstrap->under_pprun && !atomic_exchange(&bootstrap->has_lost_a_peer, true)) {
        char news[32];
        snprintf(news, sizeof news, "lost %d %d", bootstrap->tree.rank, peer);
        ppi_pprun_tell(news);
    }
}

static void report_loss(void *context, int peer, bool has_closed, const char *reason)
{
    struct ppi_bootstrap *bootstrap = context;
    if (!bootstrap->report)
        return;
    tell_pprun_of_loss(bootstrap, peer);
    bootstrap->report(bootstrap->context, peer, has_closed, reason);
}

void ppi_bootstrap_monitor(struct ppi_bootstrap *bootstrap, ppi_loss_reporter report, void *context)
{
    struct ppi_tree *tree = &bootstrap->tree;
    bootstrap->pprun_awaits_close = ppi_pprun_note_port_started();
    pthread_mutex_lock(&tree->lock);
    bootstrap->report = report;
    bootstrap->context = context;
    ppi_guard_begin(tree, report_loss, bootstrap);
    pthread_mutex_unlock(&tree->lock);
    ppi_watcher_wake(tree);
}

void ppi_bootstrap_note_closed(struct ppi_bootstrap *bootstrap)
{
    if (!bootstrap)
        return;
    pthread_mutex_lock(&bootstrap->tree.lock);
    bootstrap->report = NULL;
    bootstrap->tree.guard.has_closed = true;
    pthread_mutex_unlock(&bootstrap->tree.lock);
    ppi_watcher_wake(&bootstrap->tree);
}

static void tell_pprun_of_close(struct ppi_bootstrap *bootstrap)
{
    if (bootstrap->pprun_awaits_close)
        ppi_pprun_note_port_closed();
    bootstrap->pprun_awaits_close = false;
}

void ppi_bootstrap_give_up(struct ppi_bootstrap *bootstrap)
{
    tell_pprun_of_close(bootstrap);
    pthread_mutex_lock(&bootstrap->tree.lock);
    ppi_guard_give_up(&bootstrap->tree);
    pthread_mutex_unlock(&bootstrap->tree.lock);
}

void ppi_bootstrap_suspect(struct ppi_bootstrap *bootstrap, int peer)
{
    struct ppi_tree *tree = &bootstrap->tree;
    pthread_mutex_lock(&tree->lock);
    ppi_guard_doubt(tree, peer);
    pthread_mutex_unlock(&tree->lock);
    ppi_watcher_wake(tree);
}

static bool lacks_descriptors(void)
{
    const int fd = ppi_eventfd();
    if (fd >= 0)
        close(fd);
    return fd < 0;
}

void ppi_bootstrap_note_loss(struct ppi_bootstrap *bootstrap, int peer, bool is_own_fault)
{
    struct ppi_tree *tree = &bootstrap->tree;
    ppi_abort_obey_if_heard(tree);
    is_own_fault |= lacks_descriptors();
    if (!is_own_fault)
        tell_pprun_of_loss(bootstrap, peer);
    pthread_mutex_lock(&tree->lock);
    ppi_guard_note_loss(tree, peer, is_own_fault);
    pthread_mutex_unlock(&tree->lock);
    ppi_watcher_wake(tree);
}

void ppi_bootstrap_abort(struct ppi_bootstrap *bootstrap, int exit_code)
{
    ppi_abort_flush_output();
    if (bootstrap ? bootstrap->under_pprun : getenv("PP_RANK") != NULL) {
        ask_pprun_to_abort(exit_code);
    } else if (!bootstrap || bootstrap->adopted) {
        /* Before a start, only the launcher knows the others. And it would take the exit of a rank
         * that uses MPI for a crash, and report another code. */
        const struct ppi_process_manager *courier = courier_of(ppi_launcher_in_environment());
        if (courier)
            courier->abort(exit_code);
        else if (bootstrap)
            ask_pprun_to_abort(exit_code);
    }
    if (bootstrap)
        ppi_abort_job(&bootstrap->tree, exit_code);
    ppi_abort_exit(exit_code);
}

void ppi_bootstrap_leave(struct ppi_bootstrap *bootstrap)
{
    if (!bootstrap)
        return;
    ppi_watcher_stop(&bootstrap->tree);
    ppi_tree_free(&bootstrap->tree);
    tell_pprun_of_close(bootstrap);
    free(bootstrap);
}
