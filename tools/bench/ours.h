/* What the files of the workloads on parcelport share. */
#pragma once

#include <parcelport.h>

#include "basics.h"
#include "workload.h"

extern pp_port *port;
extern int peer;
extern long arrivals;    /* That nobody has awaited yet. */
extern long outstanding; /* Operations whose `done` has yet to run. */

static inline void check(pp_status status)
{
    if (status != PP_OK)
        die(pp_strerror(status), pp_last_error());
}

static inline void make_progress(void)
{
    pp_progress(port);
}

/* Whether the operation must be tried again. */
static inline bool is_put_off(pp_status status)
{
    if (status == PP_AGAIN)
        make_progress();
    else
        check(status);
    return status == PP_AGAIN;
}

static inline void await_arrivals(long count)
{
    while (arrivals < count)
        make_progress();
    arrivals -= count;
}

static inline void on_done(pp_port *lane, pp_status status, void *user)
{
    (void)lane, (void)user;
    check(status);
    outstanding--;
}

static inline void sleep_until_arrival(void)
{
    while (arrivals == 0)
        check(pp_wait(port, -1));
    arrivals--;
}

/* ---- ours_parcels.c ---- */

extern pp_action answer, question;

void register_actions(void);
void on_payload(pp_port *lane, const pp_parcel *parcel, void *user);

void ping_pong(long count);
void ping_pong_in_wait(long count);
void ping_pong_in_epoll(long count);
void ping_pong_pages(long count);
void stream(long count);
void stream_mixed(long count);
void stream_from_two_threads(long count);
/* These three have no placer, and their receivers do not copy a large payload. */
void stream_handled(long count);
void stream_kept(long count);
void stream_queued(long count);
void call(long count);
void call_many(long count);

/* ---- ours_memory.c ---- */

void trade_regions(void);

void put_to_malloc(long count);
void put_to_own(long count);
void put_pages(long count);
void get(long count);
void get_pages(long count);
