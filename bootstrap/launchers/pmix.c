/* A client of PMIx, which Open MPI's mpirun and srun --mpi=pmix serve. libpmix is loaded only in a
 * process that such a launcher started, so no other job needs libpmix to be installed. */
#include <linux/futex.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <pmix.h>

#include "base/error.h"
#include "base/settings/settings.h"
#include "base/units.h"
#include "bootstrap/launchers/process_manager.h"
#include "bootstrap/launchers/rank_list.h"
#include "system/deadline.h"
#include "system/loader.h"

#define LIBRARY "libpmix.so.2"
#define RECORD_KEY "parcelport.root"
#define PRESENCE_KEY "parcelport.present"
/* After a timeout, how long to spend on finding out which ranks are missing. */
#define DIAGNOSIS_TIMEOUT (2 * PPI_SECOND)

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
};

/* Not every server honours PMIX_TIMEOUT, so this file makes non-blocking calls and keeps the
 * deadline itself. A callback may then run after the caller has given up, so the two share a
 * reference count. */
struct reply {
    atomic_int references;
    atomic_int is_done; /* A futex. Unlike sem_timedwait, its timeout ignores the wall clock. */
    pmix_status_t status;
    uint8_t value[PPI_MAX_BROADCAST]; /* A uint32_t or a byte object, padded with zeros. */
    /* Arguments of the call, which must stay valid until the callback. */
    pmix_proc_t about;
    pmix_info_t option;
};

static struct reply *new_reply(const struct session *session, pmix_rank_t about)
{
    struct reply *reply = calloc(1, sizeof *reply);
    if (!reply)
        return NULL;
    atomic_init(&reply->references, 2);
    reply->about = session->self;
    reply->about.rank = about;
    return reply;
}

static void release(struct reply *reply)
{
    if (atomic_fetch_sub(&reply->references, 1) == 1) {
        explicit_bzero(reply, sizeof *reply);
        free(reply);
    }
}

static void take_status(pmix_status_t status, void *user)
{
    struct reply *reply = user;
    reply->status = status;
    reply->is_done = true;
    syscall(SYS_futex, &reply->is_done, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
    release(reply);
}

/* `started` is what a non-blocking call returned. A callback follows only after PMIX_SUCCESS. */
static void note_start(struct reply *reply, pmix_status_t started)
{
    if (started == PMIX_SUCCESS)
        return;
    reply->status = started == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : started;
    reply->is_done = true;
    atomic_fetch_sub(&reply->references, 1);
}

static void take_value(pmix_status_t status, pmix_value_t *value, void *user)
{
    struct reply *reply = user;
    if (status == PMIX_SUCCESS && value && value->type == PMIX_UINT32)
        memcpy(reply->value, &value->data.uint32, sizeof(uint32_t));
    if (status == PMIX_SUCCESS && value && value->type == PMIX_BYTE_OBJECT &&
        value->data.bo.size <= sizeof reply->value)
        memcpy(reply->value, value->data.bo.bytes, value->data.bo.size);
    take_status(status, user);
}

static pmix_status_t await(struct reply *reply, uint64_t deadline)
{
    while (!reply->is_done && ppi_time_until(deadline) > 0) {
        const struct timespec left = ppi_timespec(ppi_time_until(ppi_wake_time(deadline)));
        syscall(SYS_futex, &reply->is_done, FUTEX_WAIT_PRIVATE, false, &left, NULL, 0);
    }
    return reply->is_done ? reply->status : PMIX_ERR_TIMEOUT;
}

static pmix_status_t get(const struct session *session, pmix_rank_t rank, const char *key,
                         uint64_t timeout, void *value, size_t size)
{
    struct reply *reply = new_reply(session, rank);
    if (!reply)
        return PMIX_ERR_NOMEM;
    note_start(reply, session->get_nb(&reply->about, key, NULL, 0, take_value, reply));
    pmix_status_t status = await(reply, ppi_deadline_in(timeout));
    if (status == PMIX_SUCCESS)
        memcpy(value, reply->value, size);
    release(reply);
    return status;
}

static pmix_status_t fence(const struct session *session, uint64_t timeout)
{
    struct reply *reply = new_reply(session, PMIX_RANK_WILDCARD);
    if (!reply)
        return PMIX_ERR_NOMEM;
    reply->option = (pmix_info_t){.key = PMIX_COLLECT_DATA, .value = {PMIX_BOOL, {.flag = true}}};
    note_start(reply, session->fence_nb(&reply->about, 1, &reply->option, 1, take_status, reply));
    pmix_status_t status = await(reply, ppi_deadline_in(timeout));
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

/* The process, if any, in which this library holds a reference on PMIx. PMIx has one connection for
 * a whole process, and a server that sees the connection closed and opened again can lose the next
 * fence. So the first reference is kept until the process exits. */
static _Atomic pid_t holder;

static void finalize_at_exit(void)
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
    /* PMIx counts references, so an MPI library in this process is not disturbed. */
    if (status == PMIX_SUCCESS && atomic_exchange(&holder, getpid()) == getpid())
        session->finalize(NULL, 0);
    else if (status == PMIX_SUCCESS)
        atexit(finalize_at_exit);
    /* Unloading the library would run that handler, and PMIx may still owe it a callback. */
    ppi_pin_this_library();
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

static pp_status identify(uint64_t timeout, int *rank, int *size)
{
    struct session session;
    const pp_status status = connect_to_server(&session);
    if (status != PP_OK)
        return status;
    uint32_t count = 0;
    const pmix_status_t got =
        get(&session, PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, timeout, &count, sizeof count);
    if (got != PMIX_SUCCESS || count > PPI_MAX_RANKS || session.self.rank >= count)
        return fail(&session, "give the job's size", got ? got : PMIX_ERR_BAD_PARAM);
    *rank = (int)session.self.rank;
    *size = (int)count;
    return PP_OK;
}

/* Names the ranks that have not reached the fence. The presence key of such a rank never arrives,
 * so all keys are requested at once and share one deadline. */
static pp_status fail_timed_out(const struct session *session, size_t size, uint64_t timeout)
{
    struct reply **replies = calloc(size, sizeof(struct reply *));
    bool *present = calloc(size, sizeof *present), all_present = true;
    uint64_t deadline = ppi_deadline_in(DIAGNOSIS_TIMEOUT);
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
                  all_present ? "some ranks" : ppi_missing_ranks_text(present, (int)size).text,
                  ppi_time_text(timeout).text);
    free(replies);
    free(present);
    return PP_ERR_BOOTSTRAP;
}

static pp_status broadcast(uint64_t timeout, int rank, int size, void *record, size_t record_size)
{
    struct session session;
    if (connect_to_server(&session) != PP_OK)
        return PP_ERR_BOOTSTRAP;
    pmix_value_t presence = {PMIX_UINT32, {.uint32 = 1}};
    pmix_value_t value = {PMIX_BYTE_OBJECT, {.bo = {record, record_size}}};
    pmix_status_t status = session.put(PMIX_GLOBAL, PRESENCE_KEY, &presence);
    if (status == PMIX_SUCCESS && rank == 0)
        status = session.put(PMIX_GLOBAL, RECORD_KEY, &value);
    if (status == PMIX_SUCCESS)
        status = session.commit();
    if (status == PMIX_SUCCESS)
        status = fence(&session, timeout);
    if (status == PMIX_ERR_TIMEOUT)
        return fail_timed_out(&session, (size_t)size, timeout);
    if (status == PMIX_SUCCESS && rank != 0)
        status = get(&session, 0, RECORD_KEY, timeout, record, record_size);
    return status == PMIX_SUCCESS ? PP_OK : fail(&session, "bring rank 0's address", status);
}

static void abort_job(int exit_code)
{
    struct session session = {0};
    if (connect_to_server(&session) == PP_OK)
        session.abort(exit_code, "pp_abort was called", NULL, 0);
}

const struct ppi_process_manager ppi_pmix = {identify, broadcast, abort_job, finalize_at_exit};
