/* A client of the PMI-1 wire protocol, which MPICH's mpiexec and srun --mpi=pmi2 serve. A request
 * and its answer are each one line of key=value words, on a socket that the process either inherits
 * (PMI_FD) or connects (PMI_PORT). */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/settings/settings.h"
#include "base/units.h"
#include "bootstrap/launchers/environment.h"
#include "bootstrap/launchers/process_manager.h"
#include "system/children.h"
#include "system/deadline.h"
#include "system/descriptors.h"
#include "system/loader.h"
#include "system/net/host_list.h"
#include "system/net/socket.h"
#include "system/random.h"

enum { MAX_LINE = 2048, MAX_NAME = 256, HEX_SIZE = 2 * PPI_MAX_BROADCAST + 1 };

struct session {
    int fd;
    uint64_t timeout;
    char store[MAX_NAME];  /* The job's key-value space. */
    char answer[MAX_LINE]; /* The last answer, with a space at each end. */
};

/* The connection to PMI_PORT, which the process `owner` has made, and the launcher's answers. */
static struct {
    _Atomic pid_t owner;
    int fd, rank, size;
} connection;

int ppi_pmi_inherited_socket(void)
{
    uint64_t fd;
    struct stat about;
    const bool is_socket = ppi_variable_count("PMI_FD", &fd) && fd <= INT32_MAX &&
                           fstat((int)fd, &about) == 0 && S_ISSOCK(about.st_mode);
    return is_socket ? (int)fd : -1;
}

/* Returns -1 if this process has yet to connect to PMI_PORT. */
static int current_socket(void)
{
    return connection.owner == getpid() ? connection.fd : ppi_pmi_inherited_socket();
}

static pp_status fail_to_talk(const struct session *session, const char *request)
{
    if (errno == ETIMEDOUT && strncmp(request, "cmd=barrier_in", 14) == 0)
        return ppi_fail(PP_ERR_BOOTSTRAP,
                        "not every rank reached pp_start within %s, and PMI does not say which; "
                        "check that all call it, or raise PP_BOOTSTRAP_TIMEOUT",
                        ppi_time_text(session->timeout).text);
    if ((errno == EPIPE || errno == ECONNRESET) && strncmp(request, "cmd=init ", 9) == 0)
        return ppi_fail(PP_ERR_BOOTSTRAP,
                        "the launcher has closed this rank's PMI socket. PMI serves each rank only "
                        "once, and an earlier program on this rank has probably used it; launch "
                        "each program with its own mpiexec or srun");
    return ppi_fail(
        PP_ERR_BOOTSTRAP,
        "the launcher did not answer PMI's %.*s on descriptor %d: %s; after MPI_Init, use "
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

/* Reads the next line into session->answer. `request` is for the error message. */
static pp_status read_answer(struct session *session, const char *request)
{
    const uint64_t deadline = ppi_deadline_in(session->timeout);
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

static pp_status __attribute__((format(printf, 2, 3)))
ask(struct session *session, const char *format, ...)
{
    char request[MAX_LINE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(request, sizeof request, format, arguments);
    va_end(arguments);
    if (!transfer(session->fd, POLLOUT, request, strlen(request),
                  ppi_deadline_in(session->timeout)))
        return fail_to_talk(session, request);
    return read_answer(session, request);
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
    struct session session = {.fd = current_socket(), .timeout = PPI_SECOND};
    if (session.fd >= 0 && owes_finalize(session.fd))
        ask(&session, "cmd=finalize\n");
}

/* Sends `init`, unless this process has sent it before. */
static pp_status initialize(struct session *session)
{
    if (owes_finalize(session->fd))
        return PP_OK;
    /* Two processes on one socket would read each other's answers. */
    const pid_t owner = fcntl(session->fd, F_GETOWN);
    if (owner > 0 && kill(owner, 0) == 0)
        return ppi_fail(PP_ERR_BOOTSTRAP,
                        "another program, process %d, is using this rank's PMI socket, and PMI "
                        "serves each rank only once; launch each program with its own mpiexec or "
                        "srun. To run alone, set PP_SIZE=1",
                        (int)owner);
    fcntl(session->fd, F_SETOWN, getpid());
    /* Unloading the library would run `finalize`. */
    ppi_pin_this_library();
    return expect_success(session, ask(session, "cmd=init pmi_version=1 pmi_subversion=1\n"));
}

/* Tries one of the launcher's addresses, unless an earlier one has connected. */
static void try_address(void *user, union ppi_endpoint address)
{
    struct session *session = user;
    const int fd = session->fd < 0 ? ppi_connect(&address) : -1;
    if (fd < 0)
        return;
    /* The launcher's proxy is on this host, so a second is ample. */
    for (const uint64_t deadline = ppi_deadline_in(PPI_SECOND);
         !ppi_is_ready(fd, POLLOUT) && ppi_time_until(deadline) > 0;)
        ppi_poll_until(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, deadline);
    if (getpeername(fd, &address.any, &(socklen_t){sizeof address}) == 0)
        session->fd = fd;
    else
        close(fd);
}

static void take_number(const struct session *session, const char *key, int *number)
{
    const char *field = strstr(session->answer, key);
    if (field)
        *number = (int)ppi_min(strtoul(field + strlen(key), NULL, 10), INT32_MAX);
}

/* The launcher answers `initack`, and then sends the size, the rank and a debug flag. */
static pp_status introduce(struct session *session, int id)
{
    connection.rank = connection.size = 0;
    pp_status status = ask(session, "cmd=initack pmiid=%d\n", id);
    for (int lines = 0; status == PP_OK && lines < 3 && !strstr(session->answer, " debug=");
         lines++) {
        status = read_answer(session, "cmd=initack");
        take_number(session, " size=", &connection.size);
        take_number(session, " rank=", &connection.rank);
    }
    if (status == PP_OK && (connection.size > PPI_MAX_RANKS || connection.rank >= connection.size))
        return fail_on_answer(session);
    return status;
}

static pp_status connect_to_port(struct session *session)
{
    const char *address = ppi_variable_or("PMI_PORT", ""), *rest = address;
    struct ppi_host_entry entry;
    int id;
    pp_status status = ppi_variable_number("PMI_ID", 0, INT32_MAX, &id);
    if (status != PP_OK)
        return status;
    if (ppi_host_list_next(&rest, &entry) && entry.is_literal)
        try_address(session, ppi_endpoint_make(entry.ip, entry.port));
    else
        ppi_host_list_resolve(address, ppi_deadline_in(session->timeout), try_address, session);
    if (session->fd < 0)
        return ppi_fail(
            PP_ERR_BOOTSTRAP,
            "cannot connect to the launcher at PMI_PORT, %.300s; if PMI_PORT and PMI_ID "
            "are left over from another job, unset them",
            address);
    status = introduce(session, id);
    if (status != PP_OK) {
        close(session->fd);
        return status;
    }
    ppi_hide_from_children(session->fd);
    connection.fd = session->fd;
    connection.owner = getpid();
    /* The launcher expects `finalize` on this connection, even in a job of one rank. */
    return initialize(session);
}

static pp_status identify(uint64_t timeout, int *rank, int *size)
{
    struct session session = {.fd = current_socket(), .timeout = timeout};
    if (session.fd >= 0 && connection.owner != getpid()) {
        const pp_status status = ppi_variable_number("PMI_SIZE", 1, PPI_MAX_RANKS, size);
        return status == PP_OK ? ppi_variable_number("PMI_RANK", 0, *size - 1, rank) : status;
    }
    const pp_status status = session.fd < 0 ? connect_to_port(&session) : PP_OK;
    *rank = connection.rank;
    *size = connection.size;
    return status;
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
    struct session session = {.fd = current_socket(), .timeout = timeout};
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
    struct session session = {.fd = current_socket(), .timeout = PPI_SECOND};
    /* No answer comes. Waiting for one keeps this process's exit from reaching the launcher before
     * the request does. */
    if ((session.fd < 0 ? connect_to_port(&session) : initialize(&session)) == PP_OK)
        ask(&session, "cmd=abort exitcode=%d\n", exit_code);
}

const struct ppi_process_manager ppi_pmi = {identify, broadcast, abort_job, finalize};
