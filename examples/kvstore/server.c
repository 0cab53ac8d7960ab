/* The server: one thread in an epoll loop. It never waits for a client, so one that has stopped
 * delays no other. SIGUSR1 makes it print what it holds. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for tdestroy. */
#endif
#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "kvstore.h"

/* ---- The table ---- */

struct waiter {
    struct waiter *next;
    const pp_parcel *request;
};

struct item {
    char key[KEY_SIZE]; /* First, so that an item compares as its key. */
    bool has_value;
    struct value value;
    void *bulk;
    struct waiter *waiters;
};

static void *table;
static uint64_t values_held, bytes_held;
static bool *is_gone; /* By rank. */
static int clients_gone;

static void *allocate(size_t size)
{
    void *block = calloc(1, size);
    if (!block)
        die("cannot allocate memory", strerror(errno));
    return block;
}

static int compare_keys(const void *a, const void *b)
{
    return strncmp(a, b, KEY_SIZE);
}

static struct item *find(const pp_parcel *request)
{
    struct item **found = tfind(request->data, &table, compare_keys);
    return found ? *found : NULL;
}

static struct item *find_or_add(const pp_parcel *request)
{
    struct item *item = find(request);
    if (item)
        return item;
    item = memcpy(allocate(sizeof *item), request->data, KEY_SIZE);
    if (!tsearch(item, &table, compare_keys))
        die("cannot grow the table", strerror(errno));
    return item;
}

static void free_bulk(pp_port *port, pp_status status, void *bulk)
{
    check(status);
    pp_free(port, bulk);
}

/* A client that is still getting the value finds it revoked, and asks again. */
static void drop_value(pp_port *port, struct item *item)
{
    if (!item->has_value)
        return;
    if (is_bulk(&item->value))
        check(pp_revoke(port, &item->value.remote, (pp_done){free_bulk, item->bulk}));
    item->has_value = false;
    values_held--;
    bytes_held -= item->value.size;
}

static void free_item(void *context)
{
    struct item *item = context;
    for (struct waiter *next; item->waiters; item->waiters = next) {
        next = item->waiters->next;
        free(item->waiters);
    }
    free(item);
}

/* ---- The calls ---- */

/* This runs in a callback, so it never blocks. A client that is lost needs no reply. */
static void reply(pp_port *port, const pp_parcel *request, const struct item *item)
{
    check_among_survivors(item && item->has_value
                              ? pp_reply(port, request, &item->value, used_size(&item->value))
                              : pp_reply(port, request, NULL, 0));
}

static void store(pp_port *port, const pp_parcel *request, void *bulk)
{
    const struct value *value = &((const struct request *)request->data)->value;
    struct item *item = find_or_add(request);
    drop_value(port, item);
    memcpy(&item->value, value, used_size(value));
    if (bulk)
        check(pp_expose(port, bulk, value->size, PP_READ, NULL, NULL, &item->value.remote));
    item->bulk = bulk;
    item->has_value = true;
    values_held++;
    bytes_held += value->size;

    reply(port, request, item);
    /* Some waiters may have timed out by now, and will drop the reply. */
    for (struct waiter *waiter; (waiter = item->waiters); free(waiter)) {
        item->waiters = waiter->next;
        reply(port, waiter->request, item);
        pp_release(port, waiter->request);
    }
}

struct upload {
    const pp_parcel *request;
    void *bulk;
};

/* After a failure the request is released unanswered, which refuses the call. */
static void end_upload(pp_port *port, pp_status status, void *context)
{
    struct upload *upload = context;
    if (status == PP_OK)
        store(port, upload->request, upload->bulk);
    else
        pp_free(port, upload->bulk);
    pp_release(port, upload->request);
    free(upload);
}

static void on_put(pp_port *port, const pp_parcel *request, void *user)
{
    (void)user;
    const struct value *value = &((const struct request *)request->data)->value;
    if (!is_bulk(value)) {
        store(port, request, NULL);
        return;
    }
    struct upload *upload = allocate(sizeof *upload);
    check(pp_keep(port, request, &upload->request));
    pp_status status = pp_alloc(port, value->size, &upload->bulk);
    if (status == PP_OK)
        status = pp_get(port, &value->remote, 0, upload->bulk, value->size,
                        (pp_done){end_upload, upload});
    if (status != PP_OK)
        end_upload(port, status, upload);
}

static void on_get(pp_port *port, const pp_parcel *request, void *user)
{
    (void)user;
    reply(port, request, find(request));
}

static void on_await(pp_port *port, const pp_parcel *request, void *user)
{
    (void)user;
    struct item *item = find_or_add(request);
    if (item->has_value) {
        reply(port, request, item);
        return;
    }
    struct waiter *waiter = allocate(sizeof *waiter);
    check(pp_keep(port, request, &waiter->request));
    waiter->next = item->waiters;
    item->waiters = waiter;
}

static void on_delete(pp_port *port, const pp_parcel *request, void *user)
{
    (void)user;
    struct item *item = find(request);
    reply(port, request, item);
    if (!item || !item->has_value)
        return;
    drop_value(port, item);
    tdelete(item, &table, compare_keys);
    free_item(item);
}

/* A client may be lost after it has said that it leaves. */
static void on_gone(pp_port *port, int rank, void *user)
{
    (void)user;
    if (!is_gone)
        is_gone = allocate((size_t)pp_size(port) * sizeof *is_gone);
    clients_gone += !is_gone[rank];
    is_gone[rank] = true;
}

static void on_leave(pp_port *port, const pp_parcel *parcel, void *user)
{
    on_gone(port, parcel->source, user);
}

const pp_handler server_handlers[VERBS] = {on_put, on_get, on_await, on_delete, on_leave};

/* ---- The loop ---- */

static void watch(int epoll, int fd)
{
    if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}) != 0)
        die("cannot watch a descriptor", strerror(errno));
}

static void report(void)
{
    printf("%d: holds %" PRIu64 " values, %" PRIu64 " bytes\n", SERVER, values_held, bytes_held);
}

void serve(pp_port *port)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    const int epoll = epoll_create1(0), signals = signalfd(-1, &wanted, 0);
    watch(epoll, pp_fd(port));
    watch(epoll, signals);
    pp_on_peer_lost(port, on_gone, NULL);

    for (pp_progress(port); clients_gone < pp_size(port) - 1; pp_progress(port)) {
        /* With work waiting, the loop does not sleep, but still checks the other descriptor. */
        pp_status armed = pp_arm(port);
        if (armed != PP_AGAIN)
            check(armed);
        struct epoll_event event;
        struct signalfd_siginfo signal;
        if (epoll_wait(epoll, &event, 1, armed == PP_OK ? -1 : 0) == 1 &&
            event.data.fd == signals && read(signals, &signal, sizeof signal) > 0)
            report();
    }
    close(signals);
    close(epoll);

    /* An upload may outlast its client's deadline. pp_close frees the values and the requests. */
    check_among_survivors(pp_quiesce(port));
    report();
}

void free_table(void)
{
    tdestroy(table, free_item);
    free(is_gone);
}
