/* Sleeps on a lane's rails and an eventfd. The epoll set behind pp_fd is made only when asked for,
 * because each level of epoll adds to the latency of every frame on tcp. */
#include "system/waiter.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#include "core/error.h"
#include "core/job.h"
#include "core/units.h"
#include "system/clock.h"
#include "system/descriptors.h"

struct waiter {
    struct ppi_waiter waiter;
    int wake_fd;
    int epoll_fd, timer_fd; /* -1 until needed. */
    int rails_watched;
    uint64_t deadline; /* What the timer is set to. */
};

static struct waiter *waiter_of(const pp_port *lane)
{
    return (struct waiter *)lane->waiter;
}

static uint64_t now(void)
{
    return ppi_clock_read(CLOCK_MONOTONIC);
}

static uint64_t tick(void)
{
    return ppi_clock_read(CLOCK_MONOTONIC_COARSE);
}

static struct timespec timespec_of(uint64_t time)
{
    return (struct timespec){(time_t)(time / PPI_SECOND), (long)(time % PPI_SECOND)};
}

static void forget_wakes(const struct waiter *waiter)
{
    eventfd_read(waiter->wake_fd, &(eventfd_t){0});
}

static void sleep_on(pp_port *const *lanes, int count, uint64_t deadline)
{
    /* The lanes' wakes come first, in order. */
    struct pollfd fds[PPI_MAX_LANES * (1 + PPI_MAX_RAILS)];
    nfds_t used = 0;
    for (int i = 0; i < count; i++)
        fds[used++] = (struct pollfd){.fd = waiter_of(lanes[i])->wake_fd, .events = POLLIN};
    for (int i = 0; i < count; i++)
        for (int k = 0; k < lanes[i]->job->rail_count; k++)
            if (lanes[i]->rails[k] && lanes[i]->rails[k]->fd >= 0)
                fds[used++] = (struct pollfd){.fd = lanes[i]->rails[k]->fd, .events = POLLIN};

    const struct timespec timeout = timespec_of(deadline - ppi_min(deadline, now()));
    if (ppoll(fds, used, deadline == PPI_NEVER ? NULL : &timeout, NULL) <= 0)
        return;
    for (int i = 0; i < count; i++)
        if (fds[i].revents)
            forget_wakes(waiter_of(lanes[i]));
}

static void wake(struct ppi_waiter *waiter)
{
    int saved_errno = errno;
    eventfd_write(((struct waiter *)waiter)->wake_fd, 1);
    errno = saved_errno;
}

static bool watch(const struct waiter *waiter, int fd)
{
    return epoll_ctl(waiter->epoll_fd, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){.events = EPOLLIN}) == 0;
}

static void close_epoll(struct waiter *waiter)
{
    if (waiter->epoll_fd >= 0)
        close(waiter->epoll_fd);
    if (waiter->timer_fd >= 0)
        close(waiter->timer_fd);
    waiter->epoll_fd = waiter->timer_fd = -1;
}

static bool open_epoll(struct waiter *waiter)
{
    ppi_descriptors_reserve(2);
    waiter->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    waiter->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (waiter->epoll_fd >= 0 && waiter->timer_fd >= 0 && watch(waiter, waiter->wake_fd) &&
        watch(waiter, waiter->timer_fd))
        return true;
    int error = errno;
    close_epoll(waiter);
    errno = error;
    return false;
}

static int fd_of(pp_port *lane)
{
    struct waiter *waiter = waiter_of(lane);
    bool is_ready = waiter->epoll_fd >= 0 || open_epoll(waiter);
    /* The program may ask before pp_start has made the rails. */
    while (is_ready && waiter->rails_watched < lane->job->rail_count) {
        const struct ppi_rail *rail = lane->rails[waiter->rails_watched];
        is_ready = !rail || rail->fd < 0 || watch(waiter, rail->fd);
        waiter->rails_watched += is_ready;
    }
    if (is_ready)
        return waiter->epoll_fd;
    ppi_set_error("cannot make a descriptor to sleep on: %s", ppi_errno_text(errno).text);
    return -1;
}

static pp_status arm(pp_port *lane, uint64_t deadline)
{
    struct waiter *waiter = waiter_of(lane);
    if (fd_of(lane) < 0)
        return PP_ERR_PROVIDER;
    forget_wakes(waiter);
    /* Setting the timer also forgets that it has fired. A time of 0 would stop it. */
    const struct itimerspec when = {
        .it_value = timespec_of(deadline == PPI_NEVER ? 0 : ppi_max(deadline, 1))};
    if (deadline != waiter->deadline)
        timerfd_settime(waiter->timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
    waiter->deadline = deadline;
    return PP_OK;
}

static void destroy(struct ppi_waiter *base)
{
    struct waiter *waiter = (struct waiter *)base;
    close_epoll(waiter);
    close(waiter->wake_fd);
    free(waiter);
}

static const struct ppi_waiter_ops ops = {now, tick, sleep_on, wake, fd_of, arm, destroy};

pp_status ppi_waiter_open(struct ppi_waiter **opened)
{
    int fd;
    do
        fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    while (fd < 0 && ppi_descriptors_raise(errno));
    if (fd < 0)
        return ppi_fail(PP_ERR_PROVIDER, "cannot make an eventfd: %s", ppi_errno_text(errno).text);
    struct waiter *waiter = malloc(sizeof *waiter);
    if (!waiter) {
        close(fd);
        return ppi_out_of_memory("a lane");
    }
    *waiter = (struct waiter){
        .waiter = {&ops}, .wake_fd = fd, .epoll_fd = -1, .timer_fd = -1, .deadline = PPI_NEVER};
    *opened = &waiter->waiter;
    return PP_OK;
}
