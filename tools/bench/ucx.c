/* The workloads on UCX: `ucx am` for active messages, `ucx tag` for tagged ones, or `ucx epoll` for
 * active messages on a worker that can sleep. UCX_TLS chooses the transport. */
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>

#include <ucp/api/ucp.h>

#include "basics.h"
#include "pair.h"
#include "workload.h"

enum { PAYLOAD, ANSWER };

static const ucp_request_param_t plain;
static bool is_tagged, can_sleep;
static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h endpoint;
static long arrivals;    /* That nobody has awaited yet. */
static long outstanding; /* Sends whose buffers are still borrowed. */

static void check(ucs_status_t status, const char *what)
{
    if (status != UCS_OK)
        die(what, ucs_status_string(status));
}

static void make_progress(void)
{
    ucp_worker_progress(worker);
}

static void let_go(ucs_status_ptr_t request, const char *what)
{
    if (UCS_PTR_IS_PTR(request))
        ucp_request_free(request);
    else
        check(UCS_PTR_STATUS(request), what);
}

static void finish(ucs_status_ptr_t request, const char *what)
{
    while (UCS_PTR_IS_PTR(request) && ucp_request_check_status(request) == UCS_INPROGRESS)
        make_progress();
    if (UCS_PTR_IS_PTR(request))
        check(ucp_request_check_status(request), what);
    let_go(request, what);
}

/* ---- Sending ---- */

static void on_sent(void *request, ucs_status_t status, void *user)
{
    (void)user;
    check(status, "a send");
    outstanding--;
    ucp_request_free(request);
}

static void send_messages(long count, unsigned kind, size_t size)
{
    static const ucp_request_param_t counted = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK,
                                                .cb.send = on_sent};
    while (count-- > 0) {
        while (outstanding == MOST_OUTSTANDING)
            make_progress();
        ucs_status_ptr_t request =
            is_tagged ? ucp_tag_send_nbx(endpoint, work.outgoing, size, kind, &counted)
                      : ucp_am_send_nbx(endpoint, kind, NULL, 0, work.outgoing, size, &counted);
        if (UCS_PTR_IS_PTR(request))
            outstanding++;
        else
            check(UCS_PTR_STATUS(request), "a send");
    }
}

/* ---- Receiving ---- */

static void on_fetched(void *request, ucs_status_t status, size_t size, void *user)
{
    (void)size, (void)user;
    check(status, "ucp_am_recv_data_nbx");
    use_payload();
    arrivals++;
    if (request)
        ucp_request_free(request);
}

static ucs_status_t on_message(void *user, const void *header, size_t header_size, void *data,
                               size_t size, const ucp_am_recv_param_t *parameters)
{
    static const ucp_request_param_t fetch = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK,
                                              .cb.recv_am = on_fetched};
    (void)user, (void)header, (void)header_size;
    if (parameters->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        ucs_status_ptr_t request = ucp_am_recv_data_nbx(worker, data, work.incoming, size, &fetch);
        if (!UCS_PTR_IS_PTR(request))
            on_fetched(NULL, UCS_PTR_STATUS(request), size, NULL);
        return UCS_INPROGRESS;
    }
    arrivals++;
    if (size > 0)
        take_payload(data, size);
    return UCS_OK;
}

static void receive_tagged(long count, unsigned kind, size_t size)
{
    ucs_status_ptr_t requests[MOST_OUTSTANDING];
    for (long posted = 0, finished = 0; finished < count; finished++) {
        for (; posted < count && posted - finished < MOST_OUTSTANDING; posted++)
            requests[posted % MOST_OUTSTANDING] =
                ucp_tag_recv_nbx(worker, work.incoming, size, kind, UINT64_MAX, &plain);
        /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): it was posted just above. */
        finish(requests[finished % MOST_OUTSTANDING], "ucp_tag_recv_nbx");
        if (size > 0)
            use_payload();
    }
}

static void receive_messages(long count, unsigned kind, size_t size)
{
    if (is_tagged) {
        receive_tagged(count, kind, size);
        return;
    }
    while (arrivals < count)
        make_progress();
    arrivals -= count;
}

static void ping_pong(long count)
{
    while (iterates(&count)) {
        (work.leads ? send_messages : receive_messages)(1, PAYLOAD, work.size);
        (work.leads ? receive_messages : send_messages)(1, PAYLOAD, work.size);
    }
}

static void sleep_until_arrival(void)
{
    static int epoll_fd = -1;
    if (epoll_fd < 0) {
        int fd;
        check(ucp_worker_get_efd(worker, &fd), "ucp_worker_get_efd");
        epoll_fd = epoll_create1(0);
        epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN});
    }
    while (arrivals == 0)
        if (ucp_worker_progress(worker) == 0 && arrivals == 0 && ucp_worker_arm(worker) == UCS_OK)
            epoll_wait(epoll_fd, &(struct epoll_event){0}, 1, -1);
    arrivals--;
}

static void ping_pong_in_epoll(long count)
{
    while (iterates(&count)) {
        if (!work.leads)
            sleep_until_arrival();
        send_messages(1, PAYLOAD, work.size);
        if (work.leads)
            sleep_until_arrival();
    }
}

static void stream(long count)
{
    for (long window; count > 0; count -= window) {
        window = next_window(count);
        (work.leads ? send_messages : receive_messages)(window, PAYLOAD, work.size);
        (work.leads ? receive_messages : send_messages)(1, ANSWER, 0);
    }
}

/* ---- Puts, as ucx_perftest's ucp_put_lat makes them ---- */

struct region {
    char *memory;
    uint64_t their_address;
    ucp_rkey_h their_key;
    int looks; /* See await_stamp. */
};

static struct region malloc_region = {.looks = 1}, own_region = {.looks = 64};

/* UCX allocates the memory if it is NULL. */
static void trade_regions(struct region *region, void *memory)
{
    const ucp_mem_map_params_t wanted = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .address = memory,
        .length = PAGE,
        .flags = memory ? 0 : UCP_MEM_MAP_ALLOCATE,
    };
    ucp_mem_h handle;
    ucp_mem_attr_t found = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    check(ucp_mem_map(context, &wanted, &handle), "ucp_mem_map");
    check(ucp_mem_query(handle, &found), "ucp_mem_query");
    region->memory = memory ? memory : found.address;
    region->their_address = *(const uintptr_t *)pair_swap(&region->memory, sizeof region->memory);

    void *key;
    size_t size;
    check(ucp_rkey_pack(context, handle, &key, &size), "ucp_rkey_pack");
    check(ucp_ep_rkey_unpack(endpoint, pair_swap(key, size), &region->their_key),
          "ucp_ep_rkey_unpack");
    ucp_rkey_buffer_release(key);
}

/* The answer shows that a put is over, so nobody waits for its request. */
static void put_ping_pong(long count, const struct region *region)
{
    char *last = &region->memory[work.size - 1];
    *last = 0;
    pair_meet(0, make_progress);
    for (char stamp = 1; iterates(&count); stamp ^= 3) {
        if (!work.leads)
            await_stamp(last, stamp, region->looks, make_progress);
        work.outgoing[work.size - 1] = stamp;
        let_go(ucp_put_nbx(endpoint, work.outgoing, work.size, region->their_address,
                           region->their_key, &plain),
               "ucp_put_nbx");
        if (work.leads)
            await_stamp(last, stamp, region->looks, make_progress);
    }
}

static void put_to_malloc(long count)
{
    put_ping_pong(count, &malloc_region);
}

static void put_to_own(long count)
{
    put_ping_pong(count, &own_region);
}

/* ---- Starting ---- */

static void open_worker(void)
{
    const ucp_params_t wanted = {
        .field_mask = UCP_PARAM_FIELD_FEATURES,
        .features = UCP_FEATURE_RMA | (is_tagged ? UCP_FEATURE_TAG : UCP_FEATURE_AM) |
                    (can_sleep ? UCP_FEATURE_WAKEUP : 0),
    };
    check(ucp_init(&wanted, NULL, &context), "ucp_init");
    const ucp_worker_params_t unlocked = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                          .thread_mode = UCS_THREAD_MODE_SINGLE};
    check(ucp_worker_create(context, &unlocked, &worker), "ucp_worker_create");
    for (unsigned kind = PAYLOAD; !is_tagged && kind <= ANSWER; kind++) {
        const ucp_am_handler_param_t handler = {
            .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB,
            .id = kind,
            .cb = on_message,
        };
        check(ucp_worker_set_am_recv_handler(worker, &handler), "ucp_worker_set_am_recv_handler");
    }
}

static void connect_to_peer(void)
{
    ucp_address_t *address;
    size_t size;
    check(ucp_worker_get_address(worker, &address, &size), "ucp_worker_get_address");
    const ucp_ep_params_t peer = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                  .address = pair_swap(address, size)};
    check(ucp_ep_create(worker, &peer, &endpoint), "ucp_ep_create");
    ucp_worker_release_address(worker, address);
    finish(ucp_worker_flush_nbx(worker, &plain), "ucp_worker_flush_nbx");
    pair_meet(0, make_progress);
}

int main(int argc, char **argv)
{
    static const struct workload workloads[] = {
        {"latency", ping_pong, PING_PONG, .delivers = true},
        {"cold", ping_pong, PING_PONG, .delivers = true, .is_cold = true},
        {"epoll", ping_pong_in_epoll, PING_PONG, .delivers = true},
        {"echo", ping_pong, PING_PONG, .delivers = true, .echoes = true},
        {"stream", stream, ONE_AT_A_TIME, .delivers = true},
        {"stream_read", stream, ONE_AT_A_TIME, .delivers = true, .reads = true},
        {"put", put_to_malloc, .pace = PING_PONG},
        {"put_own", put_to_own, .pace = PING_PONG},
        {0},
    };
    is_tagged = argc == 2 && strcmp(argv[1], "tag") == 0;
    can_sleep = argc == 2 && strcmp(argv[1], "epoll") == 0;
    if (argc != 2 || !(is_tagged || can_sleep || strcmp(argv[1], "am") == 0))
        die("usage", "ucx am|tag|epoll");
    pair_fork();
    open_worker();
    connect_to_peer();
    trade_regions(&malloc_region, incoming_memory());
    trade_regions(&own_region, NULL);

    char version[64];
    snprintf(version, sizeof version, "UCX %s", ucp_get_version_string());
    serve(version, workloads, make_progress);
    return pair_join();
}
