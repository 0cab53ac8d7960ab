/* Lets a lane sleep on a rail, even if the libfabric provider has no wait descriptor.
 *
 * Without a descriptor, a sleeper polls with backoff: each sleep lasts a quarter of the time that
 * the rail has been idle. A sender also wakes the peer through the control socket with its first
 * message after a pause. So a message is found either after a wake-up or after a short sleep. Timed
 * sleeps also find room that appears without a completion. */
#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/error.h"
#include "providers/ofi/rdm/rdm.h"
#include "system/alarm.h"
#include "system/clock.h"

#define LONGEST_SLEEP PPI_SECOND
#define LONGEST_SLEEP_WITH_WORK (4 * PPI_MILLISECOND)

enum { EPOLL_SETS_ABOVE = 3 }; /* The rail's set, the set behind pp_fd, and the program's own. */

pp_status ppi_rdm_open_waits(struct ppi_rdm_rail *rail)
{
    rail->rail.fd = epoll_create1(EPOLL_CLOEXEC);
    if (rail->rail.fd >= 0)
        rail->timer_fd = ppi_timerfd();
    if (rail->timer_fd < 0 || !ppi_epoll_add(rail->rail.fd, rail->timer_fd, NULL))
        return ppi_fail(PP_ERR_PROVIDER, "cannot make a descriptor to sleep on: %s",
                        ppi_errno_text(errno).text);
    return PP_OK;
}

/* Whether EPOLL_SETS_ABOVE epoll sets can be nested above `fd`. */
static bool can_nest(int fd)
{
    int sets[EPOLL_SETS_ABOVE], count = 0;
    bool fits = true;
    while (fits && count < EPOLL_SETS_ABOVE && (sets[count] = epoll_create1(EPOLL_CLOEXEC)) >= 0) {
        fits = ppi_epoll_add(sets[count], fd, NULL);
        fd = sets[count++];
    }
    for (int i = 0; i < count; i++)
        close(sets[i]);
    return fits && count == EPOLL_SETS_ABOVE;
}

/* Linux nests at most five epoll sets, and libfabric 2.x's rxm on tcp uses three of them. */
void ppi_rdm_watch_completion_queue(struct ppi_rdm_rail *rail)
{
    int fd;
    if (fi_control(&rail->queue.handle->fid, FI_GETWAIT, &fd) == 0 && can_nest(fd) &&
        ppi_epoll_add(rail->rail.fd, fd, NULL))
        rail->wait_fd = fd;
}

static uint64_t next_poll_time(const struct ppi_rdm_rail *rail, uint64_t now)
{
    const bool must_poll = rail->wait_fd < 0 && !ppi_list_is_empty(&rail->links);
    const bool has_work =
        rail->had_no_room || !ppi_list_is_empty(&rail->pending) ||
        (must_poll && (rail->posts_pending > 0 || !ppi_list_is_empty(&rail->registrations)));
    if (!must_poll && !has_work)
        return PPI_NEVER;
    const uint64_t idle = ppi_max(now - rail->last_active, PPI_RDM_PAUSE);
    return now + ppi_min(idle / 4, has_work ? LONGEST_SLEEP_WITH_WORK : LONGEST_SLEEP);
}

static bool is_idle(struct ppi_rdm_rail *rail)
{
    ppi_rdm_post_receives(rail);
    if (rail->wait_fd >= 0 &&
        ppi_ofi_try_wait(&rail->domain, &rail->queue.handle->fid) == -FI_EAGAIN) {
        /* Read the completions here, because the core does not poll a rail that has never had a
         * link. */
        ppi_rdm_read_completions(rail);
        return false;
    }
    return !ppi_rdm_read_completions(rail) && ppi_list_is_empty(&rail->arrived) &&
           ppi_list_is_empty(&rail->finished) && ppi_list_is_empty(&rail->changed) &&
           !ppi_pacers_have_events(&rail->pacers);
}

bool ppi_rdm_arm(struct ppi_rail *base)
{
    struct ppi_rdm_rail *rail = ppi_rdm_rail_of(base);
    if (!is_idle(rail))
        return false;
    const uint64_t now = ppi_clock_now();
    /* A completion that is not reported to the core may have made the room that the core waits
     * for. */
    const bool may_have_room = rail->had_no_room && rail->was_active;
    if (rail->was_active)
        rail->last_active = now;
    uint64_t due =
        ppi_min(next_poll_time(rail, now), ppi_backlog_deadline(&rail->listener.backlog));
    if (!ppi_list_is_empty(&rail->to_check))
        due = ppi_min(due, ppi_max(rail->next_check, now));
    rail->was_active = rail->had_no_room = false;
    /* A running timer is never moved later, because the core may arm twice and retry its send only
     * once. */
    if (due < rail->timer_due || rail->timer_due <= now) {
        ppi_timerfd_set(rail->timer_fd, due);
        rail->timer_due = due;
    }
    return !may_have_room;
}
