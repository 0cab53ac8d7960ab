/* The server: one thread in an epoll loop. It never waits for a client, so one that has stopped
 * delays no other. It checks all that a client sends. SIGUSR1 makes it print what it holds. */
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

enum { LARGEST_VALUE = 1 << 30 };

/* ---- The table ---- */

struct item {
    char key[KEY_SIZE]; /* First, so that an item compares as its key. */
    struct value value;
    void *bulk;
};

/* A call of AWAIT whose key has no value yet. */
struct waiter {
    struct waiter *next;
    const pp_parcel *request;
};

static void *table;
static struct waiter *waiters;
static uint64_t values_held, bytes_held, clients, waiter_count;

static int compare_keys(const void *a, const void *b)
{
    return strncmp(a, b, KEY_SIZE);
}

static struct item *find(const pp_parcel *request)
{
    struct item **found = tfind(request->data, &table, compare_keys);
    return found ? *found : NULL;
}

static void free_bulk(pp_port *port, pp_status status, void *bulk)
{
    (void)status;
    pp_free(port, bulk);
}

/* A client that is still getting the value finds it revoked, and asks again. */
static void drop(pp_port *port, struct item *item)
{
    if (!item)
        return;
    if (item->bulk)
        pp_revoke(port, &item->value.remote, (pp_done){free_bulk, item->bulk});
    values_held--;
    bytes_held -= item->value.size;
    tdelete(item, &table, compare_keys);
    free(item);
}

/* ---- The calls ---- */

/* This runs in a callback, so it never blocks. It fails for a client that is lost, which needs no
 * reply. After any other failure the request goes unanswered, which refuses the call. */
static void reply(pp_port *port, const pp_parcel *request, const struct item *item)
{
    pp_reply(port, request, item ? &item->value : NULL, item ? used_size(&item->value) : 0);
}

/* Answers the waiters for an item, or with NULL drops the waiters of a client. */
static void end_waits(pp_port *port, const struct item *item, int client)
{
    for (struct waiter **link = &waiters, *waiter; (waiter = *link);) {
        if (item ? compare_keys(waiter->request->data, item) != 0
                 : waiter->request->source != client) {
            link = &waiter->next;
            continue;
        }
        *link = waiter->next;
        reply(port, waiter->request, item);
        pp_release(port, waiter->request);
        free(waiter);
        waiter_count--;
    }
}

static pp_status store(pp_port *port, const pp_parcel *request, void *bulk)
{
    struct item *item = memcpy(allocate(sizeof *item), request->data, request->size);
    item->bulk = bulk;
    const pp_status status =
        bulk ? pp_expose(port, bulk, item->value.size, PP_READ, NULL, NULL, &item->value.remote)
             : PP_OK;
    if (status != PP_OK) {
        free(item);
        return status;
    }
    drop(port, find(request));
    if (!tsearch(item, &table, compare_keys))
        die("cannot grow the table", strerror(errno));
    values_held++;
    bytes_held += item->value.size;
    reply(port, request, NULL);
    end_waits(port, item, -1);
    return PP_OK;
}

struct upload {
    const pp_parcel *request;
    void *bulk;
};

static void end_upload(pp_port *port, pp_status status, void *context)
{
    struct upload *upload = context;
    if (status != PP_OK || store(port, upload->request, upload->bulk) != PP_OK) {
        pp_refuse(port, upload->request, pp_last_error());
        pp_free(port, upload->bulk);
    }
    pp_release(port, upload->request);
    free(upload);
}

static void begin_upload(pp_port *port, const pp_parcel *request, const struct value *value)
{
    struct upload *upload = allocate(sizeof *upload);
    check(pp_keep(port, request, &upload->request));
    pp_status status = pp_alloc(port, value->size, &upload->bulk);
    if (status == PP_OK)
        status = pp_get(port, &value->remote, 0, upload->bulk, value->size,
                        (pp_done){end_upload, upload});
    if (status != PP_OK)
        end_upload(port, status, upload);
}

static void on_put(pp_port *port, const pp_parcel *request, void *user)
{
    (void)user;
    const struct request *put = request->data;
    int owner;
    if (request->size < KEY_SIZE || !is_value(&put->value, request->size - KEY_SIZE))
        pp_refuse(port, request, "a put is a key and a value");
    else if (!is_bulk(&put->value))
        store(port, request, NULL);
    else if (put->value.size > LARGEST_VALUE)
        pp_refuse(port, request, "a value has at most 1 GiB");
    else if (pp_describe(port, &put->value.remote, &owner, NULL, NULL) != PP_OK ||
             owner != request->source)
        pp_refuse(port, request, "the value is not in the caller's own memory");
    else
        begin_upload(port, request, &put->value);
}

static bool has_key(pp_port *port, const pp_parcel *request)
{
    if (request->size != KEY_SIZE)
        pp_refuse(port, request, "the request is not a key");
    return request->size == KEY_SIZE;
}

static void on_get(pp_port *port, const pp_parcel *request, void *user)
{
    (void)user;
    if (has_key(port, request))
        reply(port, request, find(request));
}

static void on_await(pp_port *port, const pp_parcel *request, void *user)
{
    if (request->size != KEY_SIZE || find(request)) {
        on_get(port, request, user);
        return;
    }
    struct waiter *waiter = allocate(sizeof *waiter);
    check(pp_keep(port, request, &waiter->request));
    waiter->next = waiters;
    waiters = waiter;
    waiter_count++;
}

static void on_delete(pp_port *port, const pp_parcel *request, void *user)
{
    (void)user;
    if (!has_key(port, request))
        return;
    reply(port, request, find(request));
    drop(port, find(request));
}

const pp_handler server_handlers[VERBS] = {on_put, on_get, on_await, on_delete};

static void on_connect(pp_port *port, int client, void *user)
{
    (void)port, (void)client, (void)user;
    clients++;
}

static void on_lost(pp_port *port, int peer, void *user)
{
    (void)user;
    clients -= peer >= pp_size(port);
    end_waits(port, NULL, peer);
}

/* ---- The loop ---- */

static void watch(int epoll, int fd)
{
    if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}) != 0)
        die("cannot watch a descriptor", strerror(errno));
}

static void report(void)
{
    printf("%" PRIu64 " values, %" PRIu64 " bytes, %" PRIu64 " clients, %" PRIu64 " waiting\n",
           values_held, bytes_held, clients, waiter_count);
}

void serve(pp_port *port, const char *where)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    sigaddset(&wanted, SIGINT);
    sigaddset(&wanted, SIGTERM);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    const int epoll = epoll_create1(0), signals = signalfd(-1, &wanted, 0);
    pp_on_peer_lost(port, on_lost, NULL);
    check(pp_listen(port, where, on_connect, NULL));
    watch(epoll, pp_fd(port));
    watch(epoll, signals);
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts(pp_address(port));

    struct signalfd_siginfo signal = {.ssi_signo = SIGUSR1};
    while (signal.ssi_signo == SIGUSR1) {
        pp_progress(port);
        /* With work waiting, the loop does not sleep, but still checks the other descriptor. */
        const pp_status armed = pp_arm(port);
        if (armed != PP_AGAIN)
            check(armed);
        struct epoll_event events[2];
        for (int i = epoll_wait(epoll, events, 2, armed == PP_OK ? -1 : 0); i-- > 0;)
            if (events[i].data.fd == signals && read(signals, &signal, sizeof signal) > 0)
                report();
    }
    close(signals);
    close(epoll);

    /* Callbacks may run until the port is closed. pp_close frees the values and the requests. */
    check(pp_close(port));
    tdestroy(table, free);
    for (struct waiter *next; waiters; waiters = next) {
        next = waiters->next;
        free(waiters);
    }
}
