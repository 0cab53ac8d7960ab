/* PMIx, as Open MPI's mpirun and srun --mpi=pmix serve it. The library is loaded only when one of
 * them started this process, so no other job pays for it or needs it installed. */
#include "bootstrap/exchange/published_root.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <pmix.h>

#include "bootstrap/exchange/exchange.h"
#include "system/deadline.h"
#include "system/loader.h"

#define LIBRARY "libpmix.so.2"
#define INVITATION_KEY "parcelport.invitation"
#define PRESENCE_KEY "parcelport.present"
/* How long to spend on finding out who is missing. */
#define INQUIRY_TIME (2 * PPI_SECOND)

struct session {
    __typeof__(PMIx_Init) *init;
    __typeof__(PMIx_Finalize) *finalize;
    __typeof__(PMIx_Abort) *abort;
    __typeof__(PMIx_Put) *put;
    __typeof__(PMIx_Commit) *commit;
    __typeof__(PMIx_Fence_nb) *fence_nb;
    __typeof__(PMIx_Get_nb) *get_nb;
    __typeof__(PMIx_Error_string) *error_string;
    pmix_proc_t self;
    int size;
    uint64_t timeout;
};

/* Not every server honours PMIX_TIMEOUT, so calls are non-blocking and the deadline is ours. An
 * answer may then come after we have given up: whoever is last frees this. */
struct reply {
    atomic_int holders;
    sem_t done;
    pmix_status_t status;
    uint32_t number;
    struct ppi_root_record invitation; /* All zeros, unless the value was one. */
    pmix_proc_t about;                 /* An argument, which must last as long. */
    pmix_info_t option;                /* So must this. */
};

static struct reply *new_reply(const struct session *session, pmix_rank_t about)
{
    struct reply *reply = calloc(1, sizeof *reply);
    if (!reply)
        return NULL;
    atomic_init(&reply->holders, 2);
    sem_init(&reply->done, 0, 0);
    reply->about = session->self;
    reply->about.rank = about;
    return reply;
}

static void release(struct reply *reply)
{
    if (atomic_fetch_sub(&reply->holders, 1) == 1) {
        sem_destroy(&reply->done);
        explicit_bzero(reply, sizeof *reply);
        free(reply);
    }
}

static void take_status(pmix_status_t status, void *user)
{
    struct reply *reply = user;
    reply->status = status;
    sem_post(&reply->done);
    release(reply);
}

/* `started` is what a call returned. Unless that was success, there will be no callback. */
static void note_start(struct reply *reply, pmix_status_t started)
{
    if (started == PMIX_SUCCESS)
        return;
    reply->status = started == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : started;
    sem_post(&reply->done);
    atomic_fetch_sub(&reply->holders, 1);
}

static void take_value(pmix_status_t status, pmix_value_t *value, void *user)
{
    struct reply *reply = user;
    if (status == PMIX_SUCCESS && value && value->type == PMIX_UINT32)
        reply->number = value->data.uint32;
    if (status == PMIX_SUCCESS && value && value->type == PMIX_BYTE_OBJECT &&
        value->data.bo.size == sizeof reply->invitation)
        memcpy(&reply->invitation, value->data.bo.bytes, sizeof reply->invitation);
    take_status(status, user);
}

static pmix_status_t await(struct reply *reply, uint64_t deadline)
{
    const struct timespec limit = ppi_wall_clock_at(deadline);
    return TEMP_FAILURE_RETRY(sem_timedwait(&reply->done, &limit)) == 0 ? reply->status
                                                                        : PMIX_ERR_TIMEOUT;
}

/* Fills whichever of `number` and `invitation` is not NULL. */
static pmix_status_t get(const struct session *session, pmix_rank_t rank, const char *key,
                         uint64_t deadline, uint32_t *number, struct ppi_root_record *invitation)
{
    struct reply *reply = new_reply(session, rank);
    if (!reply)
        return PMIX_ERR_NOMEM;
    note_start(reply, session->get_nb(&reply->about, key, NULL, 0, take_value, reply));
    pmix_status_t status = await(reply, deadline);
    if (status == PMIX_SUCCESS && number)
        *number = reply->number;
    if (status == PMIX_SUCCESS && invitation)
        *invitation = reply->invitation;
    release(reply);
    return status;
}

static pmix_status_t fence(const struct session *session)
{
    struct reply *reply = new_reply(session, PMIX_RANK_WILDCARD);
    if (!reply)
        return PMIX_ERR_NOMEM;
    reply->option = (pmix_info_t){.key = PMIX_COLLECT_DATA, .value = {PMIX_BOOL, {.flag = true}}};
    note_start(reply, session->fence_nb(&reply->about, 1, &reply->option, 1, take_status, reply));
    pmix_status_t status = await(reply, ppi_deadline_in(session->timeout));
    release(reply);
    return status;
}

static pp_status fail(const struct session *session, const char *action, pmix_status_t status)
{
    return ppi_fail(PP_ERR_BOOTSTRAP,
                    "PMIx could not %s: %s; if PMIX_RANK and PMIX_NAMESPACE are left over from "
                    "another job, unset them",
                    action, session->error_string(status));
}

/* The process, if any, in which this library holds a reference on
 * PMIx. PMIx has one connection for a whole process, and a server that sees it closed and made
 * again can lose the next fence. So the first start keeps it open until the process exits. */
static _Atomic pid_t holder;

static void say_goodbye(void)
{
    /* A forked child must not end its parent's connection. */
    if (!atomic_compare_exchange_strong(&holder, &(pid_t){getpid()}, 0))
        return;
    __typeof__(PMIx_Finalize) *finalize;
    if (!ppi_load_library(LIBRARY, (struct ppi_symbol[]){{"PMIx_Finalize", &finalize}, {0}}))
        finalize(NULL, 0);
}

static pmix_status_t take_reference(struct session *session)
{
    /* PMIx starts a thread, which must not take the program's signals. */
    sigset_t all, callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    pmix_status_t status = session->init(&session->self, NULL, 0);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    if (status == PMIX_SUCCESS && atomic_exchange(&holder, getpid()) != getpid()) {
        atexit(say_goodbye);
        status = session->init(&session->self, NULL, 0);
    }
    return status;
}

static pp_status connect_to_server(struct session *session)
{
    const struct ppi_symbol symbols[] = {
        {"PMIx_Init", &session->init},
        {"PMIx_Finalize", &session->finalize},
        {"PMIx_Abort", &session->abort},
        {"PMIx_Put", &session->put},
        {"PMIx_Commit", &session->commit},
        {"PMIx_Fence_nb", &session->fence_nb},
        {"PMIx_Get_nb", &session->get_nb},
        {"PMIx_Error_string", &session->error_string},
        {0},
    };
    const char *failure = ppi_load_library(LIBRARY, symbols);
    if (failure)
        failure = ppi_load_library(PPI_PMIX_FOLDER "/" LIBRARY, symbols);
    if (failure)
        return ppi_fail(PP_ERR_BOOTSTRAP,
                        "this process was started through PMIx, but cannot load it: %s; put the "
                        "launcher's " LIBRARY " on LD_LIBRARY_PATH",
                        failure);
    pmix_status_t status = take_reference(session);
    return status == PMIX_SUCCESS ? PP_OK : fail(session, "reach the launcher", status);
}

/* PMIx counts its users, so an MPI in this process is not disturbed. */
static void close_session(void *opened)
{
    struct session *session = opened;
    session->finalize(NULL, 0);
    free(session);
}

static pp_status open_session(const struct ppi_settings *settings, void **opened, int *rank,
                              int *size)
{
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return ppi_out_of_memory("PMIx");
    session->timeout = settings->bootstrap_timeout;
    pp_status status = connect_to_server(session);
    if (status != PP_OK) {
        free(session);
        return status;
    }
    uint32_t count = 0;
    pmix_status_t got = get(session, PMIX_RANK_WILDCARD, PMIX_JOB_SIZE,
                            ppi_deadline_in(session->timeout), &count, NULL);
    if (got != PMIX_SUCCESS || count > PPI_MAX_RANKS || session->self.rank >= count) {
        status = fail(session, "give the job's size", got ? got : PMIX_ERR_BAD_PARAM);
        close_session(session);
        return status;
    }
    *rank = (int)session->self.rank;
    *size = session->size = (int)count;
    *opened = session;
    return PP_OK;
}

/* A rank that has arrived answers at once. All are asked together, for one that has not never does.
 */
static pp_status fail_late(const struct session *session)
{
    size_t size = (size_t)session->size;
    struct reply **replies = calloc(size, sizeof(struct reply *));
    bool *present = calloc(size, sizeof *present), all_present = true;
    uint64_t deadline = ppi_deadline_in(INQUIRY_TIME);
    for (size_t i = 0; replies && present && i < size; i++) {
        struct reply *reply = replies[i] = new_reply(session, (pmix_rank_t)i);
        if (reply)
            note_start(reply,
                       session->get_nb(&reply->about, PRESENCE_KEY, NULL, 0, take_value, reply));
    }
    for (size_t i = 0; replies && present && i < size; i++) {
        present[i] = !replies[i] || await(replies[i], deadline) == PMIX_SUCCESS;
        all_present &= present[i];
        if (replies[i])
            release(replies[i]);
    }
    ppi_set_error("%s did not reach pp_start within %s; check that all call it, or raise "
                  "PP_BOOTSTRAP_TIMEOUT",
                  all_present ? "some ranks" : ppi_missing_ranks_text(present, session->size).text,
                  ppi_time_text(session->timeout).text);
    free(replies);
    free(present);
    return PP_ERR_BOOTSTRAP;
}

static pp_status deliver(void *opened, struct ppi_root_record *invitation)
{
    const struct session *session = opened;
    pmix_value_t presence = {PMIX_UINT32, {.uint32 = 1}};
    pmix_value_t value = {PMIX_BYTE_OBJECT, {.bo = {(char *)invitation, sizeof *invitation}}};
    pmix_status_t status = session->put(PMIX_GLOBAL, PRESENCE_KEY, &presence);
    if (status == PMIX_SUCCESS && session->self.rank == 0)
        status = session->put(PMIX_GLOBAL, INVITATION_KEY, &value);
    if (status == PMIX_SUCCESS)
        status = session->commit();
    if (status == PMIX_SUCCESS)
        status = fence(session);
    if (status == PMIX_ERR_TIMEOUT)
        return fail_late(session);
    if (status == PMIX_SUCCESS && session->self.rank != 0)
        status =
            get(session, 0, INVITATION_KEY, ppi_deadline_in(session->timeout), NULL, invitation);
    return status == PMIX_SUCCESS ? PP_OK : fail(session, "bring rank 0's address", status);
}

static void abort_job(int exit_code)
{
    struct session session = {0};
    if (connect_to_server(&session) == PP_OK)
        session.abort(exit_code, "pp_abort was called", NULL, 0);
}

const struct ppi_process_manager ppi_pmix = {open_session, deliver, close_session, abort_job,
                                             say_goodbye};
