/* Sleeps with ppoll on a lane's rails and on an eventfd for each wake-up descriptor. The epoll set
 * behind pp_fd is made only when the program asks for it, because each level of epoll adds to the
 * latency of every frame on tcp. */
#include "assembly/waiter.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/units.h"
#include "core/state/job.h"
#include "system/alarm.h"
#include "system/clock.h"
#include "system/deadline.h"
#include "system/descriptors.h"

struct waiter {
    struct ppi_waiter waiter;
    atomic_int wake_fds[PPI_EVENT_LOOP_WAKE_FD + 1]; /* -1 until needed. */
    int epoll_fd, timer_fd, alarm_fd;                /* -1 until needed. */
    int rails_watched;
    uint64_t deadline; /* The time that `timer_fd` is set to. */
};

static struct waiter *waiter_of(const pp_port *lane)
{
    return (struct waiter *)lane->waiter;
}

static uint64_t fast_clock(void)
{
#ifdef __x86_64__
    /* The time-stamp counter runs at the processor's nominal 1 to 4 GHz, so this is roughly
     * nanoseconds. */
    return __builtin_ia32_rdtsc() / 2;
#else
    return ppi_clock_read(CLOCK_MONOTONIC);
#endif
}

static uint64_t tick(void)
{
    return ppi_clock_read(CLOCK_MONOTONIC_COARSE);
}

static bool is_watched(const struct ppi_sleeper *sleeper, int rail)
{
    return !sleeper->ignores_rails && sleeper->lane->rails[rail]->fd >= 0 &&
           (!sleeper->watches || sleeper->watches[rail]);
}

static nfds_t list_descriptors(const struct ppi_sleeper *sleepers, int count, int rail_count,
                               struct pollfd *fds)
{
    /* The wake-up descriptors come first, in the order of the sleepers. */
    nfds_t used = 0;
    for (int i = 0; i < count; i++) {
        int wake_fd = sleepers[i].wake_fd;
        int fd = wake_fd == PPI_NO_WAKE_FD ? -1 : waiter_of(sleepers[i].lane)->wake_fds[wake_fd];
        fds[used++] = (struct pollfd){.fd = fd, .events = POLLIN};
    }
    for (int i = 0; i < count; i++) {
        const pp_port *lane = sleepers[i].lane;
        for (int k = 0; k < rail_count; k++)
            if (is_watched(&sleepers[i], k))
                fds[used++] = (struct pollfd){.fd = lane->rails[k]->fd, .events = POLLIN};
    }
    return used;
}

static void take_results(struct ppi_sleeper *sleepers, int count, int rail_count,
                         const struct pollfd *fds)
{
    const struct pollfd *rail = fds + count;
    for (int i = 0; i < count; i++) {
        if (fds[i].revents)
            eventfd_read(fds[i].fd, &(eventfd_t){0});
        for (int k = 0; k < rail_count; k++)
            if (is_watched(&sleepers[i], k) && !rail++->revents && k < 64)
                sleepers[i].silent |= UINT64_C(1) << k;
    }
}

static void sleep_on(struct ppi_sleeper *sleepers, int count, uint64_t deadline)
{
    struct pollfd few[128];
    const int rail_count = sleepers[0].lane->job->rail_count;
    const size_t most = (size_t)count * (size_t)(1 + rail_count);
    struct pollfd *fds = most <= sizeof few / sizeof *few ? few : calloc(most, sizeof *fds);
    if (!fds)
        return;
    if (ppi_poll_until(fds, list_descriptors(sleepers, count, rail_count, fds), deadline))
        take_results(sleepers, count, rail_count, fds);
    if (fds != few)
        free(fds);
}

static void wake(struct ppi_waiter *waiter, uint64_t wake_fds)
{
    int saved_errno = errno;
    for (; wake_fds; wake_fds &= wake_fds - 1) {
        int fd = ((struct waiter *)waiter)->wake_fds[__builtin_ctzll(wake_fds)];
        if (fd >= 0)
            eventfd_write(fd, 1);
    }
    errno = saved_errno;
}

static bool add_wake_fd(struct ppi_waiter *waiter, int wake_fd)
{
    const int fd = ppi_eventfd();
    ((struct waiter *)waiter)->wake_fds[wake_fd] = fd;
    return fd >= 0;
}

static bool call_membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

static void fence_all_threads(void)
{
    if (call_membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
        return;
    /* A seccomp filter that was installed after the registration has refused the call. Sleep
     * instead: no store stays invisible to other processors for this long. */
    for (struct timespec left = ppi_timespec(10 * PPI_MILLISECOND); nanosleep(&left, &left) != 0;)
        continue;
}

int ppi_waiter_add_alarm(pp_port *lane)
{
    return waiter_of(lane)->alarm_fd = ppi_timerfd();
}

static void set_alarm(struct ppi_waiter *waiter, uint64_t time)
{
    ppi_timerfd_set(((struct waiter *)waiter)->alarm_fd, time);
}

static bool open_epoll(struct waiter *waiter)
{
    const atomic_int *wake_fd = &waiter->wake_fds[PPI_EVENT_LOOP_WAKE_FD];
    if (*wake_fd < 0 && !add_wake_fd(&waiter->waiter, PPI_EVENT_LOOP_WAKE_FD))
        return false;
    ppi_descriptors_reserve(1);
    waiter->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    waiter->timer_fd = ppi_timerfd();
    if (waiter->epoll_fd >= 0 && waiter->timer_fd >= 0 &&
        ppi_epoll_add(waiter->epoll_fd, *wake_fd, NULL) &&
        ppi_epoll_add(waiter->epoll_fd, waiter->timer_fd, NULL))
        return true;
    waiter->epoll_fd = ppi_discard(waiter->epoll_fd);
    waiter->timer_fd = ppi_discard(waiter->timer_fd);
    return false;
}

static int fd_of(pp_port *lane)
{
    struct waiter *waiter = waiter_of(lane);
    bool is_ready = waiter->epoll_fd >= 0 || open_epoll(waiter);
    /* The program may ask before pp_start has made the rails. */
    while (is_ready && waiter->rails_watched < lane->job->rail_count) {
        const struct ppi_rail *rail = lane->rails[waiter->rails_watched];
        is_ready = rail->fd < 0 || ppi_epoll_add(waiter->epoll_fd, rail->fd, NULL);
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
    eventfd_read(waiter->wake_fds[PPI_EVENT_LOOP_WAKE_FD], &(eventfd_t){0});
    if (deadline != waiter->deadline)
        ppi_timerfd_set(waiter->timer_fd, deadline);
    waiter->deadline = deadline;
    return PP_OK;
}

static void destroy(struct ppi_waiter *base)
{
    struct waiter *waiter = (struct waiter *)base;
    ppi_discard(waiter->epoll_fd);
    ppi_discard(waiter->timer_fd);
    ppi_discard(waiter->alarm_fd);
    for (int wake_fd = 0; wake_fd <= PPI_EVENT_LOOP_WAKE_FD; wake_fd++)
        ppi_discard(waiter->wake_fds[wake_fd]);
    free(waiter);
}

static const struct ppi_waiter_ops ops = {
    .now = ppi_clock_now,
    .tick = tick,
    .fast_clock = fast_clock,
    .sleep = sleep_on,
    .yield = sched_yield,
    .wake = wake,
    .add_wake_fd = add_wake_fd,
    .fence_all_threads = fence_all_threads,
    .set_alarm = set_alarm,
    .fd = fd_of,
    .arm = arm,
    .destroy = destroy,
};

pp_status ppi_waiter_open(pp_port *lane)
{
    struct waiter *waiter = ppi_alloc_aligned(sizeof *waiter);
    if (!waiter)
        return ppi_out_of_memory("a lane");
    *waiter = (struct waiter){
        .waiter.ops = &ops, .epoll_fd = -1, .timer_fd = -1, .alarm_fd = -1, .deadline = PPI_NEVER};
    for (int wake_fd = 0; wake_fd <= PPI_EVENT_LOOP_WAKE_FD; wake_fd++)
        waiter->wake_fds[wake_fd] = -1;
    lane->waiter = &waiter->waiter;
    if (!add_wake_fd(lane->waiter, 0))
        return ppi_fail(PP_ERR_PROVIDER, "cannot make an eventfd: %s", ppi_errno_text(errno).text);
    lane->waiter->can_fence = call_membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    return PP_OK;
}
