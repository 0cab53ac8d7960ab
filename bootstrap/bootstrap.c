/* Joins a job: finds the launcher, brings the ranks to the meeting, and keeps the tree. */
#include "bootstrap/bootstrap.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "bootstrap/abort.h"
#include "bootstrap/allgather.h"
#include "bootstrap/deadline.h"
#include "bootstrap/invitation.h"
#include "bootstrap/launcher.h"
#include "bootstrap/meeting.h"
#include "bootstrap/net.h"
#include "bootstrap/watch.h"
#include "bootstrap/whereabouts.h"
#include "system/descriptors.h"

/* The lifelines, two doors and their guests, and what look-ups and libraries open for a moment. */
enum { OWN_DESCRIPTORS = PPI_TREE_FDS + PPI_DOOR_FDS + 32 };

struct ppi_bootstrap {
    struct ppi_tree tree;
    bool under_pprun;
};

pp_status ppi_bootstrap_check(const struct ppi_settings *settings)
{
    if (settings->root && !ppi_whereabouts_valid(settings->root))
        return ppi_fail(PP_ERR_CONFIG,
                        "root (PP_ROOT) is '%.300s', but must be host:port, such as node1:5000 or "
                        "[fd00::1]:5000, or several with commas between",
                        settings->root);
    return PP_OK;
}

static pp_status share_cards(struct ppi_tree *tree, const struct ppi_card *mine, uint64_t deadline)
{
    size_t size = (size_t)tree->size;
    struct ppi_card *by_rank = calloc(size, sizeof *mine), *by_place = calloc(size, sizeof *mine);
    pp_status status = by_rank && by_place
                           ? ppi_tree_allgather(tree, mine, by_rank, sizeof *mine, deadline)
                           : ppi_out_of_memory("the job's addresses");
    for (size_t i = 0; i < size && status == PP_OK; i++)
        by_place[by_rank[i].place % size] = by_rank[i];
    free(by_rank);
    if (status == PP_OK)
        tree->cards = by_place;
    else
        free(by_place);
    return status;
}

/* `listener` is the root's, which this takes over, and -1 on every other rank. */
static pp_status meet(struct ppi_tree *tree, const struct ppi_meeting *meeting, int listener)
{
    struct ppi_card card;
    pp_status status = listener >= 0 ? ppi_meeting_host(tree, meeting, listener, &card)
                                     : ppi_meeting_attend(tree, meeting, &card);
    if (status == PP_OK)
        status = share_cards(tree, &card, meeting->deadline + PPI_TREE_GRACE);
    if (status == PP_OK)
        status = ppi_watch_start(tree);
    return status == PP_OK ? PP_OK : ppi_tree_spread_failure(tree, status);
}

static socklen_t abstract_address(const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "%s", name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
}

/* The root's port can be shared, for pprun's sake. A second root would then get half of the ranks,
 * so a name that only one socket can have keeps it out. Returns -1 with errno set, or that socket.
 */
static int claim_port(uint16_t port)
{
    char name[32];
    snprintf(name, sizeof name, "parcelport-root-%u", port);
    struct sockaddr_un address;
    socklen_t size = abstract_address(name, &address);
    int claim = ppi_socket(AF_UNIX, SOCK_STREAM);
    if (claim < 0 || bind(claim, (const struct sockaddr *)&address, size) == 0)
        return claim;
    int error = errno;
    close(claim);
    errno = error;
    return -1;
}

static pp_status host_at_root(struct ppi_tree *tree, const struct ppi_meeting *meeting,
                              bool loopback_only)
{
    int error = EINVAL;
    struct ppi_spot spot;
    for (const char *list = meeting->whereabouts; ppi_spot_next(&list, &spot);) {
        int claim = claim_port(spot.port);
        int listener =
            claim < 0 ? -1 : ppi_listen_shared(loopback_only ? &spot.ip : NULL, spot.port);
        error = errno;
        pp_status status = listener >= 0 ? meet(tree, meeting, listener) : PP_OK;
        if (claim >= 0)
            close(claim);
        if (listener >= 0)
            return status;
    }
    return ppi_fail(PP_ERR_BOOTSTRAP, "rank %d cannot listen at %.300s: %s%s", tree->rank,
                    meeting->whereabouts, ppi_errno_text(error).text,
                    error == EADDRINUSE ? "; it is a duplicate of a rank 0 that is there already, "
                                          "or else choose another port with PP_ROOT"
                                        : "");
}

static pp_status meet_at_root(struct ppi_tree *tree, const struct ppi_launcher *launcher)
{
    struct ppi_meeting meeting = {.whereabouts = launcher->root,
                                  .who = "rank 0",
                                  .root_may_be_late = true,
                                  .deadline = ppi_deadline_in(tree->settings->bootstrap_timeout)};
    if (!ppi_whereabouts_valid(launcher->root))
        return ppi_fail(PP_ERR_BOOTSTRAP,
                        "%s put rank 0 at '%.300s', which is no host; set PP_ROOT", launcher->name,
                        launcher->root);
    pp_status status = ppi_secret_load(tree->settings, &meeting.pass.key);
    /* The label owes nothing to the secret, so that a rank with the wrong one is told just that. */
    if (status == PP_OK)
        status = ppi_sign_label(&(struct ppi_key){0}, launcher->job, strlen(launcher->job),
                                &meeting.pass.label);
    if (status == PP_OK && launcher->is_root)
        status = host_at_root(
            tree, &meeting, !launcher->spans_hosts && ppi_whereabouts_on_loopback(launcher->root));
    else if (status == PP_OK)
        status = meet(tree, &meeting, -1);
    explicit_bzero(&meeting.pass, sizeof meeting.pass);
    return status;
}

/* Whatever it returns, there is an invitation to deliver, for the others wait for one. */
static pp_status write_invitation(const struct ppi_settings *settings, int rank, int size,
                                  struct ppi_invitation *invitation, int *listener)
{
    *invitation = (struct ppi_invitation){
        .version = PPI_WIRE_VERSION, .rank = (uint32_t)rank, .size = (uint32_t)size};
    *listener = -1;
    pp_status status =
        rank == 0 ? ppi_random(&invitation->secret, sizeof invitation->secret) : PP_OK;
    if (status == PP_OK && rank == 0)
        status =
            ppi_card_listen(settings, 0, ppi_ip_loopback(), false, listener, &invitation->card);
    return status;
}

/* Takes over `listener`, even when `status` is already a failure. */
static pp_status meet_by_invitation(struct ppi_tree *tree, pp_status status,
                                    struct ppi_invitation *invitation, int listener)
{
    const struct ppi_card_text root = ppi_card_text(&invitation->card);
    struct ppi_meeting meeting = {.whereabouts = root.whereabouts,
                                  .who = root.who,
                                  .pass.key = invitation->secret,
                                  .deadline = ppi_deadline_in(tree->settings->bootstrap_timeout)};
    if (status == PP_OK && invitation->card.port == 0)
        status = ppi_fail(PP_ERR_BOOTSTRAP, "rank 0 could not listen; its own output says why");
    if (status == PP_OK)
        status = ppi_sign_label(&meeting.pass.key, "", 0, &meeting.pass.label);
    if (status == PP_OK)
        status = meet(tree, &meeting, listener);
    else if (listener >= 0)
        close(listener);
    explicit_bzero(&meeting.pass, sizeof meeting.pass);
    explicit_bzero(invitation, sizeof *invitation);
    return status;
}

static pp_status meet_by_courier(struct ppi_tree *tree, const struct ppi_courier *courier)
{
    void *session;
    pp_status status = courier->open(tree->settings, &session, &tree->rank, &tree->size);
    if (status != PP_OK)
        return status;
    if (tree->size > 1) {
        struct ppi_invitation invitation;
        int listener;
        status = write_invitation(tree->settings, tree->rank, tree->size, &invitation, &listener);
        pp_status delivered = courier->deliver(session, &invitation);
        status =
            meet_by_invitation(tree, status == PP_OK ? delivered : status, &invitation, listener);
    }
    courier->close(session);
    return status;
}

/* Every rank sees the same records, and so comes to the same verdict. */
static pp_status check_claims(const struct ppi_invitation *everyones, int size)
{
    for (int i = 0; i < size; i++) {
        if (everyones[i].version != everyones[0].version)
            return ppi_fail(PP_ERR_BOOTSTRAP,
                            "rank %d has wire version %u, but rank 0 has %u; run the same release "
                            "of parcelport on every host",
                            i, everyones[i].version, everyones[0].version);
        if (everyones[i].rank != (uint32_t)i || everyones[i].size != (uint32_t)size)
            return ppi_fail(PP_ERR_BOOTSTRAP,
                            "record %d of the program's exchange is from rank %d of %d; give "
                            "pp_start_with the ranks and the size that the exchange has",
                            i, (int)everyones[i].rank, (int)everyones[i].size);
    }
    return PP_OK;
}

/* The one call of `exchange`. Nothing that fails on one rank alone may skip it. */
static pp_status meet_by_exchange(struct ppi_tree *tree, pp_exchange exchange, void *user)
{
    struct ppi_invitation invitation;
    struct ppi_invitation *everyones = calloc((size_t)tree->size, sizeof invitation);
    if (!everyones)
        return ppi_out_of_memory("the program's exchange");
    int listener;
    pp_status status =
        write_invitation(tree->settings, tree->rank, tree->size, &invitation, &listener);
    pp_status exchanged = exchange(&invitation, everyones, sizeof invitation, user);
    if (exchanged != PP_OK)
        status = ppi_fail(PP_ERR_BOOTSTRAP, "the program's exchange failed on rank %d: %s",
                          tree->rank, pp_strerror(exchanged));
    if (status == PP_OK)
        status = check_claims(everyones, tree->size);
    invitation = everyones[0];
    explicit_bzero(everyones, sizeof invitation);
    free(everyones);
    return meet_by_invitation(tree, status, &invitation, listener);
}

static const struct ppi_courier *courier_of(enum ppi_launcher_kind kind)
{
    return kind == PPI_BY_PMIX ? &ppi_pmix_courier : kind == PPI_BY_PMI ? &ppi_pmi_courier : NULL;
}

static pp_status identify(struct ppi_tree *tree, struct ppi_identity *identity)
{
    *identity = (struct ppi_identity){.rank = tree->rank, .size = tree->size};
    if (tree->size == 1)
        return ppi_random(identity->token, sizeof identity->token);
    /* Links show the token to whoever answers, so it must not give away the key. */
    struct ppi_key token = {0};
    pp_status status = ppi_sign(&tree->key, "token", "", 0, &token);
    memcpy(identity->token, token.bytes, sizeof identity->token);
    return status;
}

static pp_status finish(struct ppi_bootstrap **bootstrap, pp_status status, const char *how,
                        const struct ppi_log *log, struct ppi_identity *identity)
{
    if (status == PP_OK)
        status = identify(&(*bootstrap)->tree, identity);
    if (status == PP_OK) {
        ppi_log(log, PPI_LOG_INFO, "rank %d of %d, by %s", identity->rank, identity->size, how);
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
    (*bootstrap)->under_pprun = ppi_settings_origin(settings, "rank") == PPI_FROM_ENVIRONMENT &&
                                ppi_settings_origin(settings, "size") == PPI_FROM_ENVIRONMENT;

    const struct ppi_courier *courier = courier_of(launcher.kind);
    if (courier)
        status = meet_by_courier(&(*bootstrap)->tree, courier);
    else if (launcher.size > 1)
        status = meet_at_root(&(*bootstrap)->tree, &launcher);
    return finish(bootstrap, status, launcher.name, log, identity);
}

pp_status ppi_bootstrap_adopt(const struct ppi_settings *settings, const struct ppi_log *log,
                              int rank, int size, pp_exchange exchange, void *user,
                              struct ppi_bootstrap **bootstrap, struct ppi_identity *identity)
{
    *bootstrap = NULL;
    if (!exchange || size < 1 || size > PPI_MAX_RANKS || (size == 1 && rank != 0))
        return ppi_fail(PP_ERR_ARGUMENT,
                        "pp_start_with got rank %d of %d, but needs an exchange, a size from 1 to "
                        "%d, and a rank below the size",
                        rank, size, PPI_MAX_RANKS);
    *bootstrap = create(settings, rank, size);
    if (!*bootstrap)
        return ppi_out_of_memory("start-up");
    pp_status status = size > 1 ? meet_by_exchange(&(*bootstrap)->tree, exchange, user) : PP_OK;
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
static void tell_pprun(int exit_code)
{
    const char *name = getenv("PP_LAUNCH_ABORT");
    int fd = name && *name ? ppi_socket(AF_UNIX, SOCK_DGRAM) : -1;
    if (fd < 0)
        return;
    char code[16];
    struct sockaddr_un address;
    socklen_t size = abstract_address(name, &address);
    int length = snprintf(code, sizeof code, "%d", exit_code);
    sendto(fd, code, (size_t)length, MSG_NOSIGNAL, (const struct sockaddr *)&address, size);
    close(fd);
}

void ppi_bootstrap_abort(struct ppi_bootstrap *bootstrap, int exit_code)
{
    ppi_abort_flush_output();
    if (bootstrap ? bootstrap->under_pprun : getenv("PP_RANK") != NULL) {
        tell_pprun(exit_code);
    } else if (!bootstrap) {
        const struct ppi_courier *courier = courier_of(ppi_launcher_in_environment());
        if (courier)
            courier->abort(exit_code);
    }
    if (bootstrap)
        ppi_abort_job(&bootstrap->tree, exit_code);
    _exit(exit_code);
}

void ppi_bootstrap_leave(struct ppi_bootstrap *bootstrap)
{
    if (!bootstrap)
        return;
    ppi_watch_stop(&bootstrap->tree);
    ppi_tree_free(&bootstrap->tree);
    free(bootstrap);
}
