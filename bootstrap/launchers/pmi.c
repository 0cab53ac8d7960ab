/* The PMI-1 wire protocol, as MPICH's mpiexec and srun --mpi=pmi2 speak it: one line of key=value
 * words each way, on a socket that the process inherits. */
#include "bootstrap/exchange/published_root.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "bootstrap/launchers/launcher.h"
#include "system/deadline.h"
#include "system/descriptors.h"
#include "system/random.h"

enum { MAX_LINE = 2048, MAX_NAME = 256, HEX_SIZE = 2 * sizeof(struct ppi_root_record) + 1 };

struct session {
    int fd, rank;
    uint64_t timeout;
    char store[MAX_NAME];  /* The job's key-value space. */
    char answer[MAX_LINE]; /* The last one, with a space at each end. */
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

/* The socket is shared with whoever else speaks PMI in this process, so its flags stay as they are
 * and nothing is read past the answer's end. */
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

/* `key` is as in " value=". */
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

/* The launcher ends a job whose process exits without saying goodbye, and hangs up on one that has
 * said it. A process may start more ports, or MPI, so the goodbye has to wait for its exit. The
 * note that one is owed is kept on the socket, as its owner: that has no effect without O_ASYNC,
 * and a forked child can tell that the debt is not its own. */
static void owe_goodbye(int fd)
{
    fcntl(fd, F_SETOWN, getpid());
}

__attribute__((destructor)) static void say_goodbye(void)
{
    struct session session = {.fd = ppi_launcher_pmi_socket(), .timeout = PPI_SECOND};
    if (session.fd >= 0 && fcntl(session.fd, F_GETOWN) == getpid())
        ask(&session, "cmd=finalize\n");
}

static pp_status greet(struct session *session)
{
    return expect_success(session, ask(session, "cmd=init pmi_version=1 pmi_subversion=1\n"));
}

static pp_status open_session(const struct ppi_settings *settings, void **opened, int *rank,
                              int *size)
{
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return ppi_out_of_memory("PMI");
    session->timeout = settings->bootstrap_timeout;
    session->fd = ppi_launcher_pmi_socket();
    pp_status status = ppi_launcher_number("PMI_SIZE", 1, PPI_MAX_RANKS, size);
    if (status == PP_OK)
        status = ppi_launcher_number("PMI_RANK", 0, *size - 1, rank);
    if (status == PP_OK && *size > 1) {
        session->rank = *rank;
        if (fcntl(session->fd, F_GETOWN) != getpid())
            status = greet(session);
        owe_goodbye(session->fd);
    }
    if (status == PP_OK)
        *opened = session;
    else
        free(session);
    return status;
}

/* A key can be put only once, so each start takes the next number. The keys in the store show how
 * many came before, and a search that doubles its steps finds their end. */
static pp_status count_earlier_starts(struct session *session, unsigned *count)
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

static pp_status barrier(struct session *session)
{
    return expect_success(session, ask(session, "cmd=barrier_in\n"));
}

static pp_status put_invitation(struct session *session, const struct ppi_root_record *invitation)
{
    char hex[HEX_SIZE];
    unsigned earlier;
    ppi_hex(invitation, sizeof *invitation, hex);
    pp_status status = count_earlier_starts(session, &earlier);
    if (status == PP_OK)
        status = ask(session, "cmd=put kvsname=%s key=parcelport-%u value=%s\n", session->store,
                     earlier, hex);
    return expect_success(session, status);
}

static pp_status get_invitation(struct session *session, struct ppi_root_record *invitation)
{
    char hex[HEX_SIZE] = "";
    unsigned starts;
    pp_status status = count_earlier_starts(session, &starts);
    if (status == PP_OK)
        status = ask(session, "cmd=get kvsname=%s key=parcelport-%u\n", session->store, starts - 1);
    if (expect_success(session, status) != PP_OK ||
        take_field(session, " value=", hex, sizeof hex) != PP_OK)
        return PP_ERR_BOOTSTRAP;
    if (strspn(hex, "0123456789abcdef") != HEX_SIZE - 1)
        return fail_on_answer(session);
    for (size_t i = 0; i < sizeof *invitation; i++)
        ((uint8_t *)invitation)[i] =
            (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
    return PP_OK;
}

/* Rank 0 cannot put the next invitation before every rank has come with this one, so after the
 * barrier the newest is the right one. */
static pp_status deliver(void *opened, struct ppi_root_record *invitation)
{
    struct session *session = opened;
    pp_status status = expect_success(session, ask(session, "cmd=get_my_kvsname\n"));
    if (status == PP_OK)
        status = take_field(session, " kvsname=", session->store, sizeof session->store);
    if (status == PP_OK && session->rank == 0)
        status = put_invitation(session, invitation);
    if (status == PP_OK)
        status = barrier(session);
    return status == PP_OK && session->rank != 0 ? get_invitation(session, invitation) : status;
}

static void close_session(void *session)
{
    explicit_bzero(session, sizeof(struct session));
    free(session);
}

static void abort_job(int exit_code)
{
    struct session session = {.fd = ppi_launcher_pmi_socket(), .timeout = PPI_SECOND};
    /* There is no answer. The wait keeps this process's exit from reaching the launcher first. */
    if (session.fd >= 0 && (fcntl(session.fd, F_GETOWN) == getpid() || greet(&session) == PP_OK))
        ask(&session, "cmd=abort exitcode=%d\n", exit_code);
}

const struct ppi_process_manager ppi_pmi = {open_session, deliver, close_session, abort_job,
                                            say_goodbye};
