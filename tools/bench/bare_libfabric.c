/* libfabric's tcp on loopback with no runtime on top: the floor for anything built on it. */
#include <stdio.h>
#include <string.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include "basics.h"
#include "pair.h"
#include "workload.h"

enum { FRAME = 4096, RECEIVES = 128, WRITES_IN_FLIGHT = 16 };

static struct fid_ep *endpoint;
static struct fid_cq *queue;
static fi_addr_t peer;
static long received, written;

/* What each process tells the other. */
static struct contact {
    char name[64];
    uint64_t key, address;
} theirs;

static void check(long result, const char *what)
{
    if (result < 0)
        die(what, fi_strerror((int)-result));
}

static void post_receive(void *frame)
{
    check(fi_recv(endpoint, frame, FRAME, NULL, FI_ADDR_UNSPEC, frame), "fi_recv");
}

static void make_progress(void)
{
    struct fi_cq_msg_entry entries[16];
    long count = fi_cq_read(queue, entries, 16);
    if (count != -FI_EAGAIN)
        check(count, "fi_cq_read");
    for (long i = 0; i < count; i++)
        if (entries[i].flags & FI_RECV) {
            received++;
            take_payload(entries[i].op_context, entries[i].len);
            post_receive(entries[i].op_context);
        } else {
            written++;
        }
}

/* Whether the operation must be tried again. */
static bool is_put_off(long result, const char *what)
{
    if (result == -FI_EAGAIN)
        make_progress();
    else
        check(result, what);
    return result == -FI_EAGAIN;
}

static void await(long *completions, long count)
{
    while (*completions < count)
        make_progress();
    *completions -= count;
}

static void transfer(bool sending, size_t size)
{
    if (!sending)
        await(&received, 1);
    else
        while (is_put_off(fi_inject(endpoint, work.outgoing, size, peer), "fi_inject"))
            continue;
}

static void ping_pong(long count)
{
    while (iterates(&count)) {
        transfer(work.leads, work.size);
        transfer(!work.leads, work.size);
    }
}

static void write_stream(long count)
{
    for (long i = 0; work.leads && i < count; i++) {
        if (i >= WRITES_IN_FLIGHT)
            await(&written, 1);
        while (is_put_off(fi_write(endpoint, work.outgoing, work.size, NULL, peer, theirs.address,
                                   theirs.key, NULL),
                          "fi_write"))
            continue;
    }
    if (work.leads)
        await(&written, count < WRITES_IN_FLIGHT ? count : WRITES_IN_FLIGHT);
    /* On tcp a send follows the writes before it, so the answer means that they have landed. */
    transfer(work.leads, 1);
    transfer(!work.leads, 1);
}

/* 1.17 has a faster tcp under the name "net", which later versions call "tcp". */
static struct fi_info *find_tcp(void)
{
    struct fi_info *hints = fi_allocinfo(), *found = NULL;
    if (!hints)
        die("fi_allocinfo", "no memory");
    hints->caps = FI_MSG | FI_RMA;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    hints->fabric_attr->prov_name = strdup(fi_version() < FI_VERSION(1, 18) ? "net" : "tcp");
    check(fi_getinfo(FI_VERSION(1, 17), "127.0.0.1", NULL, FI_SOURCE, hints, &found), "fi_getinfo");
    fi_freeinfo(hints);
    return found;
}

static void connect_to_peer(void)
{
    static char frames[RECEIVES][FRAME];
    struct fi_info *info = find_tcp();
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_mr *region;
    struct fi_cq_attr queue_attr = {.format = FI_CQ_FORMAT_MSG, .size = 1024};
    check(fi_fabric(info->fabric_attr, &fabric, NULL), "fi_fabric");
    check(fi_domain(fabric, info, &domain, NULL), "fi_domain");
    check(fi_av_open(domain, &(struct fi_av_attr){FI_AV_TABLE, .count = 1}, &addresses, NULL),
          "fi_av_open");
    check(fi_cq_open(domain, &queue_attr, &queue, NULL), "fi_cq_open");
    check(fi_endpoint(domain, info, &endpoint, NULL), "fi_endpoint");
    check(fi_ep_bind(endpoint, &addresses->fid, 0), "fi_ep_bind");
    check(fi_ep_bind(endpoint, &queue->fid, FI_SEND | FI_RECV), "fi_ep_bind");
    check(fi_enable(endpoint), "fi_enable");
    check(
        fi_mr_reg(domain, incoming_memory(), LARGEST_SIZE, FI_REMOTE_WRITE, 0, 1, 0, &region, NULL),
        "fi_mr_reg");
    for (int i = 0; i < RECEIVES; i++)
        post_receive(frames[i]);

    struct contact mine = {.key = fi_mr_key(region)};
    if (info->domain_attr->mr_mode & FI_MR_VIRT_ADDR)
        mine.address = (uintptr_t)incoming_memory();
    check(fi_getname(&endpoint->fid, mine.name, &(size_t){sizeof mine.name}), "fi_getname");
    theirs = *(const struct contact *)pair_swap(&mine, sizeof mine);
    check(fi_av_insert(addresses, theirs.name, 1, &peer, 0, NULL), "fi_av_insert");
    fi_freeinfo(info);
}

int main(void)
{
    static const struct workload workloads[] = {
        {"latency", ping_pong, PING_PONG, .delivers = true},
        {"stream", write_stream, ONE_AT_A_TIME, .delivers = true},
        {0},
    };
    char version[64];
    snprintf(version, sizeof version, "libfabric %u.%u", FI_MAJOR(fi_version()),
             FI_MINOR(fi_version()));
    pair_fork();
    connect_to_peer();
    serve(version, workloads, make_progress);
    return pair_join();
}
