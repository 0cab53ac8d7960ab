/* A client of the PMI-1 wire protocol, which MPICH's mpiexec and srun --mpi=pmi2 serve. A request
 * and its answer are each one line of key=value words, on a socket that the process inherits. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/units.h"
#include "bootstrap/launchers/launcher.h"
#include "bootstrap/launchers/process_manager.h"
#include "system/deadline.h"
#include "system/descriptors.h"
#include "system/random.h"

enum { MAX_LINE = 2048, MAX_NAME = 256, HEX_SIZE = 2 * PPI_MAX_BROADCAST + 1 };

struct session {
    int fd;
    uint64_t timeout;
    char store[MAX_NAME];  /* The job's key-value space. */
    char answer[MAX_LINE]; /* The last answer, with a space at each end. */
};

static pp_status fail_to_talk(const struct session *session, const char *request)
{
    if (errno == ETIMEDOUT && strncmp(request, "cmd=barrier_in", 14) == 0)
        return ppi_fail(PP_ERR_BOOTSTRAP,
                        "not every rank reached pp_start within %s, and PMI does not say which; "
                        "check that all call it, or raise PP_BOOTSTRAP_TIMEOUT",
                        ppi_time_text(session->timeout).text);
    return ppi_fail(PP_ERR_BOOTSTRAP,
                    "the launcher did not answer PMI's %.*s on PMI_FD %d: %s; after MPI_Init, use "
                    "pp_start_with",
                    (int)strcspn(request, " \n"), request, session->fd, ppi_errno_text(errno).text);
}

/* An MPI library in this process may use the same socket. So the socket's flags are left alone, and
 * nothing is read past the end of an answer. */
static bool transfer(int fd, short direction, char *bytes, size_t size, uint64_t deadline)
{
    while (size > 0) {
        ssize_t done = direction == POLLOUT ? send(fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL)
                                            : recv(fd, bytes, size, MSG_DONTWAIT);
        if (done > 0) {
            bytes += done;
            size -= (size_t)done;
        } else if (done == 0 || (errno != EAGAIN && errno != EINTR)) {
            errno = done == 0 ? ECONNRESET : errno;
            return false;
        } else if (ppi_time_until(deadline) == 0) {
            errno = ETIMEDOUT;
            return false;
        } else {
            ppi_poll_until(&(struct pollfd){.fd = fd, .events = direction}, 1, deadline);
        }
    }
    return true;
}

static pp_status __attribute__((format(printf, 2, 3)))
ask(struct session *session, const char *format, ...)
{
    char request[MAX_LINE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(request, sizeof request, format, arguments);
    va_end(arguments);
    uint64_t deadline = ppi_deadline_in(session->timeout);
    if (!transfer(session->fd, POLLOUT, request, strlen(request), deadline))
        return fail_to_talk(session, request);

    char *answer = session->answer;
    answer[0] = ' ';
    for (size_t at = 1; at + 1 < MAX_LINE; at++) {
        if (!transfer(session->fd, POLLIN, answer + at, 1, deadline))
            return fail_to_talk(session, request);
        if (answer[at] == '\n') {
            answer[at] = ' ';
            answer[at + 1] = '\0';
            return PP_OK;
        }
    }
    errno = EPROTO;
    return fail_to_talk(session, request);
}

static bool succeeded(const struct session *session)
{
    return !strstr(session->answer, " rc=") || strstr(session->answer, " rc=0 ");
}

static pp_status fail_on_answer(const struct session *session)
{
    return ppi_fail(PP_ERR_BOOTSTRAP, "the launcher's PMI answered '%.60s'", session->answer + 1);
}

static pp_status expect_success(const struct session *session, pp_status status)
{
    return status == PP_OK && !succeeded(session) ? fail_on_answer(session) : status;
}

/* Copies one value out of the last answer. `key` has the form " value=". */
static pp_status take_field(const struct session *session, const char *key, char *value,
                            size_t room)
{
    const char *start = strstr(session->answer, key);
    size_t length = start ? strcspn(start += strlen(key), " ") : room;
    if (length >= room)
        return fail_on_answer(session);
    *(char *)mempcpy(value, start, length) = '\0';
    return PP_OK;
}

/* The launcher ends the job if a process exits without sending `finalize`, and closes the socket of
 * a process that has sent it. So `finalize` has to wait until the process exits. The process that
 * owes it is recorded as the socket's owner. An owner has no effect without O_ASYNC, and a forked
 * child can see that it is not the owner. */
static bool owes_finalize(int fd)
{
    return fcntl(fd, F_GETOWN) == getpid();
}

__attribute__((destructor)) static void finalize(void)
{
    struct session session = {.fd = ppi_launcher_pmi_socket(), .timeout = PPI_SECOND};
    if (session.fd >= 0 && owes_finalize(session.fd))
        ask(&session, "cmd=finalize\n");
}

/* Sends `init`, unless this process has sent it before. */
static pp_status initialize(struct session *session)
{
    if (owes_finalize(session->fd))
        return PP_OK;
    fcntl(session->fd, F_SETOWN, getpid());
    return expect_success(session, ask(session, "cmd=init pmi_version=1 pmi_subversion=1\n"));
}

static pp_status identify(uint64_t timeout, int *rank, int *size)
{
    (void)timeout;
    const pp_status status = ppi_launcher_number("PMI_SIZE", 1, PPI_MAX_RANKS, size);
    return status == PP_OK ? ppi_launcher_number("PMI_RANK", 0, *size - 1, rank) : status;
}

/* A key can be put only once, so each start of a port uses the next number in its key. An
 * exponential search of the store finds out how many numbers are taken. */
static pp_status count_keys(struct session *session, unsigned *count)
{
    *count = 0;
    for (unsigned step = 1; step > 0;) {
        pp_status status = ask(session, "cmd=get kvsname=%s key=parcelport-%u\n", session->store,
                               *count + step - 1);
        if (status != PP_OK)
            return status;
        *count += succeeded(session) ? step : 0;
        step = succeeded(session) ? step * 2 : step / 2;
    }
    return PP_OK;
}

static pp_status put_record(struct session *session, const void *record, size_t size)
{
    char hex[HEX_SIZE];
    unsigned keys;
    ppi_hex(record, size, hex);
    pp_status status = count_keys(session, &keys);
    if (status == PP_OK)
        status = ask(session, "cmd=put kvsname=%s key=parcelport-%u value=%s\n", session->store,
                     keys, hex);
    return expect_success(session, status);
}

static pp_status get_record(struct session *session, uint8_t *record, size_t size)
{
    char hex[HEX_SIZE] = "";
    unsigned keys;
    pp_status status = count_keys(session, &keys);
    if (status == PP_OK)
        status = ask(session, "cmd=get kvsname=%s key=parcelport-%u\n", session->store, keys - 1);
    if (expect_success(session, status) != PP_OK ||
        take_field(session, " value=", hex, sizeof hex) != PP_OK)
        return PP_ERR_BOOTSTRAP;
    if (strspn(hex, "0123456789abcdef") != 2 * size)
        return fail_on_answer(session);
    for (size_t i = 0; i < size; i++)
        record[i] = (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
    return PP_OK;
}

/* Rank 0 cannot put the record of its next start until every rank has used this record to reach
 * rank 0. So after the barrier, the newest key is the right one. */
static pp_status broadcast(uint64_t timeout, int rank, int size, void *record, size_t record_size)
{
    (void)size;
    struct session session = {.fd = ppi_launcher_pmi_socket(), .timeout = timeout};
    pp_status status = initialize(&session);
    if (status == PP_OK)
        status = expect_success(&session, ask(&session, "cmd=get_my_kvsname\n"));
    if (status == PP_OK)
        status = take_field(&session, " kvsname=", session.store, sizeof session.store);
    if (status == PP_OK && rank == 0)
        status = put_record(&session, record, record_size);
    if (status == PP_OK)
        status = expect_success(&session, ask(&session, "cmd=barrier_in\n"));
    if (status == PP_OK && rank != 0)
        status = get_record(&session, record, record_size);
    explicit_bzero(&session, sizeof session);
    return status;
}

static void abort_job(int exit_code)
{
    struct session session = {.fd = ppi_launcher_pmi_socket(), .timeout = PPI_SECOND};
    /* No answer comes. Waiting for one keeps this process's exit from reaching the launcher before
     * the request does. */
    if (session.fd >= 0 && initialize(&session) == PP_OK)
        ask(&session, "cmd=abort exitcode=%d\n", exit_code);
}

const struct ppi_process_manager ppi_pmi = {identify, broadcast, abort_job, finalize};
