/* The workloads of parcels and calls on parcelport. */
#include <sys/epoll.h>

#include "ours.h"

/* The largest body that a frame holds. Anything larger is posted as a chunk. */
enum { MOST_SENT = 4072 };

pp_action answer, question;
static pp_action payload, other_payload, pages, handled, kept, queued;

/* ---- Parcels ---- */

void on_payload(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)lane, (void)user;
    arrivals++;
    if (parcel->status == PP_OK)
        take_payload(parcel->data, parcel->size);
    else
        check(parcel->status);
}

static pp_status place(pp_port *lane, const pp_parcel *parcel, pp_chunk *chunks, void **context,
                       void *user)
{
    (void)lane, (void)parcel, (void)context, (void)user;
    chunks[0].data = work.incoming;
    return PP_OK;
}

static void on_answer(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)lane, (void)parcel, (void)user;
    arrivals++;
}

static void post(pp_action action, const pp_chunk *chunks, size_t count)
{
    while (outstanding == MOST_OUTSTANDING)
        make_progress();
    outstanding++;
    while (
        is_put_off(pp_post(port, peer, action, NULL, 0, chunks, count, (pp_done){on_done, NULL})))
        continue;
}

static inline void send_to(pp_action action, long count)
{
    if (work.size <= MOST_SENT)
        while (count-- > 0)
            check(pp_send(port, peer, action, work.outgoing, work.size));
    else
        while (count-- > 0)
            post(action, &(pp_chunk){work.outgoing, work.size}, 1);
}

static void send_payloads(long count)
{
    send_to(payload, count);
}

void ping_pong(long count)
{
    while (iterates(&count)) {
        (work.leads ? send_payloads : await_arrivals)(1);
        (work.leads ? await_arrivals : send_payloads)(1);
    }
}

static void ping_pong_asleep(long count, void (*await_arrival)(void))
{
    while (iterates(&count)) {
        if (!work.leads)
            await_arrival();
        send_payloads(1);
        if (work.leads)
            await_arrival();
    }
}

void ping_pong_in_wait(long count)
{
    ping_pong_asleep(count, sleep_until_arrival);
}

static void sleep_in_epoll(void)
{
    static int epoll_fd = -1;
    if (epoll_fd < 0) {
        epoll_fd = epoll_create1(0);
        epoll_ctl(epoll_fd, EPOLL_CTL_ADD, pp_fd(port), &(struct epoll_event){.events = EPOLLIN});
    }
    while (arrivals == 0)
        if (pp_progress(port) == 0 && pp_arm(port) == PP_OK)
            epoll_wait(epoll_fd, &(struct epoll_event){0}, 1, -1);
    arrivals--;
}

void ping_pong_in_epoll(long count)
{
    ping_pong_asleep(count, sleep_in_epoll);
}

static pp_status place_pages(pp_port *lane, const pp_parcel *parcel, pp_chunk *chunks,
                             void **context, void *user)
{
    (void)lane, (void)context, (void)user;
    for (size_t i = 0; i < parcel->chunk_count; i++)
        chunks[i].data = work.incoming + work.page_offsets[i];
    return PP_OK;
}

void ping_pong_pages(long count)
{
    pp_chunk chunks[SCATTERED_PAGES];
    for (size_t i = 0; i < SCATTERED_PAGES; i++)
        chunks[i] = (pp_chunk){work.outgoing + work.page_offsets[i], work.size};
    while (iterates(&count)) {
        await_arrivals(!work.leads);
        post(pages, chunks, SCATTERED_PAGES);
        await_arrivals(work.leads);
    }
}

/* ---- Streams ---- */

static void end_stream(long count)
{
    await_arrivals(work.leads ? 1 : count);
    if (!work.leads)
        check(pp_send(port, peer, answer, NULL, 0));
}

void stream(long count)
{
    for (long window; count > 0; count -= window) {
        window = next_window(count);
        if (work.leads)
            send_payloads(window);
        end_stream(window);
    }
}

void stream_mixed(long count)
{
    for (long i = 0; work.leads && i < count; i++)
        check(pp_send(port, peer, i % 2 ? payload : other_payload, work.outgoing, mixed_size(i)));
    end_stream(count);
}

void stream_from_two_threads(long count)
{
    if (work.leads)
        on_two_threads(send_payloads, count);
    end_stream(count);
}

static inline void use_parcel(const pp_parcel *parcel)
{
    arrivals++;
    take_payload(parcel->data, parcel->size);
}

static void on_handled(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)lane, (void)user;
    use_parcel(parcel);
}

/* Keeps each parcel until the next has come. */
static void on_kept(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)user;
    static const pp_parcel *last;
    pp_release(lane, last);
    check(pp_keep(lane, parcel, &last));
    use_parcel(last);
}

void stream_handled(long count)
{
    send_to(handled, work.leads ? count : 0);
    end_stream(count);
}

void stream_kept(long count)
{
    send_to(kept, work.leads ? count : 0);
    end_stream(count);
}

void stream_queued(long count)
{
    enum { BATCH = 64 };
    send_to(queued, work.leads ? count : 0);
    while (!work.leads && arrivals < count) {
        const pp_parcel *parcels[BATCH];
        const int taken = pp_take(port, parcels, BATCH);
        for (int i = 0; i < taken; i++) {
            use_parcel(parcels[i]);
            pp_release(port, parcels[i]);
        }
        if (taken < BATCH)
            make_progress();
    }
    end_stream(count);
}

/* ---- Calls ---- */

static void on_question(pp_port *lane, const pp_parcel *parcel, void *user)
{
    on_payload(lane, parcel, user);
    check(pp_reply(lane, parcel, work.outgoing, work.size));
}

void call(long count)
{
    while (iterates(&count)) {
        if (work.leads)
            check(pp_call(port, peer, question, work.outgoing, work.size, -1, on_payload, NULL,
                          NULL));
        await_arrivals(1);
    }
}

/* Keeps a window of calls with deadlines in flight. */
void call_many(long count)
{
    enum { DEADLINE_MS = 10000 };
    for (long made = 0; work.leads && made < count; made++) {
        while (made - arrivals >= work.window)
            make_progress();
        check(pp_call(port, peer, question, work.outgoing, work.size, DEADLINE_MS, on_payload, NULL,
                      NULL));
    }
    await_arrivals(count);
}

void register_actions(void)
{
    check(pp_register(port, "payload", on_payload, NULL, &payload));
    check(pp_set_placer(port, payload, place));
    check(pp_register(port, "other payload", on_payload, NULL, &other_payload));
    check(pp_register(port, "pages", on_answer, NULL, &pages));
    check(pp_set_placer(port, pages, place_pages));
    check(pp_register(port, "handled", on_handled, NULL, &handled));
    check(pp_register(port, "kept", on_kept, NULL, &kept));
    check(pp_register_queued(port, "queued", &queued));
    check(pp_register(port, "answer", on_answer, NULL, &answer));
    check(pp_register(port, "question", on_question, NULL, &question));
}
