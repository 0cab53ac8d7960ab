/* Starts, runs and stops the service's thread, which sleeps until one of its sockets has work. */
#include "assembly/service.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "assembly/rails.h"
#include "bootstrap/exchange/secret.h"
#include "system/alarm.h"
#include "system/clock.h"
#include "system/deadline.h"
#include "system/descriptors.h"
#include "system/random.h"
#include "system/stdio_descriptors.h"

enum { MOST_EVENTS = 64 };
/* Tells a service's listener from the listeners of a job's start-up. */
#define LABEL UINT64_C(0x65636976726573)

static void begin_calls(struct ppi_service *service)
{
    struct ppi_list calls;
    ppi_list_init(&calls);
    pthread_mutex_lock(&service->queue_lock);
    ppi_list_splice(&calls, &service->calls);
    pthread_mutex_unlock(&service->queue_lock);
    for (struct ppi_connect_call *call; (call = ppi_list_pop(&calls));)
        ppi_caller_begin(service, call, 0);
}

/* A session is freed only after the events, so none of the events names a session that is gone. */
static void serve(struct ppi_service *service, bool is_listener_ready)
{
    struct epoll_event events[MOST_EVENTS];
    const int count = epoll_wait(service->epoll_fd, events, MOST_EVENTS, 0);
    for (int i = 0; i < count; i++)
        if (events[i].data.ptr == service)
            eventfd_read(service->wake_fd, &(eventfd_t){0});
        else
            ppi_session_serve(events[i].data.ptr);
    /* Ended sessions go first, because they may have the descriptors that a newcomer needs. */
    ppi_sessions_close_ended(service);
    if (is_listener_ready)
        ppi_listener_serve(&service->listener);
    begin_calls(service);
}

static void run(void *argument)
{
    struct ppi_service *service = argument;
    struct pollfd fds[2 + PPI_SERVICE_BACKLOG];
    pthread_mutex_lock(&service->lock);
    while (!service->worker.must_stop) {
        const uint64_t timer = ppi_sessions_run_timers(service);
        size_t count = 1;
        fds[0] = (struct pollfd){.fd = service->epoll_fd, .events = POLLIN};
        const uint64_t listener_timer = ppi_listener_watch(&service->listener, fds, &count);
        pthread_mutex_unlock(&service->lock);
        ppi_poll_until(fds, count, ppi_min(timer, listener_timer));
        pthread_mutex_lock(&service->lock);
        bool is_listener_ready = ppi_clock_now() >= listener_timer;
        for (size_t i = 1; i < count; i++)
            is_listener_ready |= fds[i].revents != 0;
        serve(service, is_listener_ready);
    }
    pthread_mutex_unlock(&service->lock);
}

static void wake(void *service)
{
    eventfd_write(((struct ppi_service *)service)->wake_fd, 1);
}

static pp_status start(struct ppi_service *service)
{
    struct ppi_job *job = service->job;
    service->credentials = (struct ppi_credentials){.version = PPI_WIRE_VERSION, .label = LABEL};
    pp_status status = ppi_service_secret_load(&job->settings, &service->credentials.key);
    if (status == PP_OK)
        status = ppi_random(&service->token, sizeof service->token);
    if (status == PP_OK)
        status = ppi_roster_of(&job->actions, &service->roster);
    if (status != PP_OK)
        return status;

    ppi_descriptors_reserve(2);
    service->epoll_fd = PPI_ABOVE_STDIO(epoll_create1(EPOLL_CLOEXEC));
    service->wake_fd = ppi_eventfd();
    service->worker = (struct ppi_worker){.run = run, .wake = wake, .context = service};
    ppi_connections_watch(&job->connections, ppi_session_note_end);
    const int error = service->epoll_fd < 0 || service->wake_fd < 0 ||
                              !ppi_epoll_add(service->epoll_fd, service->wake_fd, service)
                          ? errno
                          : ppi_worker_start(&service->worker, "pp-service");
    return error ? ppi_fail(PP_ERR_LIMIT, "cannot start the thread for connected peers: %s",
                            ppi_errno_text(error).text)
                 : PP_OK;
}

static pp_status create(struct ppi_job *job)
{
    struct ppi_service *service = calloc(1, sizeof *service);
    if (!service)
        return ppi_out_of_memory("the service");
    service->job = job;
    service->epoll_fd = service->wake_fd = -1;
    pthread_mutex_init(&service->queue_lock, NULL);
    pthread_mutex_init(&service->lock, NULL);
    PPI_INIT_LISTS(&service->calls, &service->ended, &service->open, &service->unsettled);
    const pp_status status = start(service);
    if (status == PP_OK)
        job->service = service;
    else
        ppi_service_free(service);
    return status;
}

pp_status ppi_service_get(struct ppi_job *job, struct ppi_service **service)
{
    pthread_mutex_lock(&job->service_lock);
    const pp_status status = job->service ? PP_OK : create(job);
    pthread_mutex_unlock(&job->service_lock);
    *service = job->service;
    return status;
}

void ppi_service_stop_connecting(struct ppi_job *job)
{
    struct ppi_service *service = job->service;
    if (!service)
        return;
    pthread_mutex_lock(&service->lock);
    ppi_listener_close(&service->listener);
    begin_calls(service);
    ppi_sessions_cancel(service);
    pthread_mutex_unlock(&service->lock);
    wake(service);
}

void ppi_service_stop(struct ppi_service *service)
{
    if (!service)
        return;
    ppi_worker_stop(&service->worker);
    ppi_sessions_close_ended(service);
    assert(ppi_list_is_empty(&service->open) && ppi_list_is_empty(&service->unsettled));
}

void ppi_service_free(struct ppi_service *service)
{
    if (!service)
        return;
    for (int i = 0; i < service->rails_count; i++)
        ppi_rails_free_table(&service->rails[i].table);
    ppi_discard(service->epoll_fd);
    ppi_discard(service->wake_fd);
    pthread_mutex_destroy(&service->queue_lock);
    pthread_mutex_destroy(&service->lock);
    free(service->roster.bytes);
    free(service->address);
    explicit_bzero(service, sizeof *service);
    free(service);
}
