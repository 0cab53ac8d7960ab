/* What pp_put_signal takes on UCX: a put, a fence and a send, as a ping-pong over loopback tcp. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include <ucp/api/ucp.h>

#include "workload.h"

enum { SIGNAL, CACHE_LINE = 64 };

static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h endpoint;
static ucp_rkey_h key;
static uint64_t remote_address;
static uint8_t stamp; /* The last byte of the latest put, in either direction. */
static long signals;  /* That nobody has awaited yet. */

static void check(ucs_status_t status, const char *what)
{
    if (status != UCS_OK)
        die(what, ucs_status_string(status));
}

/* The answer shows that it is over, so nobody waits for it. */
static void let_go(ucs_status_ptr_t request, const char *what)
{
    if (UCS_PTR_IS_PTR(request))
        ucp_request_free(request);
    else
        check(UCS_PTR_STATUS(request), what);
}

/* It reads the bytes as ppperf's signal_lat does. */
static ucs_status_t on_signal(void *user, const void *header, size_t header_size, void *data,
                              size_t size, const ucp_am_recv_param_t *parameters)
{
    (void)user, (void)header_size, (void)data, (void)size, (void)parameters;
    const volatile uint8_t *bytes = (const uint8_t *)work.incoming;
    for (size_t at = 0; at + 1 < work.size; at += CACHE_LINE)
        (void)bytes[at];
    if (bytes[work.size - 1] != *(const uint8_t *)header)
        die("a signal", "it came without its bytes");
    signals++;
    return UCS_OK;
}

static void put_with_signal(void)
{
    static const ucp_request_param_t plain = {0};
    char *last = &work.outgoing[work.size - 1];
    *last = (char)++stamp;
    let_go(ucp_put_nbx(endpoint, work.outgoing, work.size, remote_address, key, &plain),
           "ucp_put_nbx");
    check(ucp_worker_fence(worker), "ucp_worker_fence");
    let_go(ucp_am_send_nbx(endpoint, SIGNAL, last, 1, NULL, 0, &plain), "ucp_am_send_nbx");
}

static void await_signal(void)
{
    while (signals == 0)
        ucp_worker_progress(worker);
    signals--;
    stamp++;
}

static void ping_pong(long count)
{
    while (count-- > 0) {
        (work.leads ? put_with_signal : await_signal)();
        (work.leads ? await_signal : put_with_signal)();
    }
}

static void open_worker(void)
{
    ucp_config_t *config;
    check(ucp_config_read(NULL, NULL, &config), "ucp_config_read");
    check(ucp_config_modify(config, "TLS", "tcp"), "UCX_TLS");
    check(ucp_config_modify(config, "NET_DEVICES", "lo"), "UCX_NET_DEVICES");
    const ucp_params_t wanted = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_RMA | UCP_FEATURE_AM};
    check(ucp_init(&wanted, config, &context), "ucp_init");
    ucp_config_release(config);

    const ucp_worker_params_t unlocked = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                          .thread_mode = UCS_THREAD_MODE_SINGLE};
    check(ucp_worker_create(context, &unlocked, &worker), "ucp_worker_create");
    const ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB,
        .id = SIGNAL,
        .cb = on_signal,
    };
    check(ucp_worker_set_am_recv_handler(worker, &handler), "ucp_worker_set_am_recv_handler");
}

/* Returns the other process's bytes, which last until the next swap. */
static void *swap(int channel, const void *mine, size_t size)
{
    static uint64_t theirs[1024];
    must(send(channel, mine, size, MSG_NOSIGNAL), "send");
    if (must(recv(channel, theirs, sizeof theirs, 0), "recv") == 0)
        die("recv", "the other process has ended");
    return theirs;
}

static void connect_to_peer(int channel)
{
    ucp_address_t *address;
    size_t size;
    check(ucp_worker_get_address(worker, &address, &size), "ucp_worker_get_address");
    const ucp_ep_params_t peer = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                  .address = swap(channel, address, size)};
    check(ucp_ep_create(worker, &peer, &endpoint), "ucp_ep_create");
    ucp_worker_release_address(worker, address);

    const ucp_mem_map_params_t region = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
        .address = work.incoming,
        .length = work.size,
    };
    ucp_mem_h memory;
    void *packed;
    check(ucp_mem_map(context, &region, &memory), "ucp_mem_map");
    check(ucp_rkey_pack(context, memory, &packed, &size), "ucp_rkey_pack");
    check(ucp_ep_rkey_unpack(endpoint, swap(channel, packed, size), &key), "ucp_ep_rkey_unpack");
    ucp_rkey_buffer_release(packed);
    /* A fork left both processes' buffers at one address. */
    remote_address = (uintptr_t)work.incoming;
}

int main(int argc, char **argv)
{
    static const struct workload workloads[] = {{"signal", ping_pong, 2}, {0}};
    choose_work(argc, argv, workloads);
    if (work.size == 0)
        die("usage", "a put needs at least 1 byte");
    int channels[2];
    must(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channels), "socketpair");
    fork_pair();
    close(channels[work.leads]);
    const int channel = channels[!work.leads];
    open_worker();
    connect_to_peer(channel);
    measure();
    /* The last answer may need more progress, and neither may end while the other has some to make.
     */
    must(send(channel, "", 1, MSG_NOSIGNAL), "send");
    while (recv(channel, &(char){0}, 1, MSG_DONTWAIT) < 0)
        ucp_worker_progress(worker);
    return join_pair();
}
