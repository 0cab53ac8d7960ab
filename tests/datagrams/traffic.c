/* The stand-in's memory, sends, writes and completions. An operation that is not here is NULL. */
#include "objects.h"

enum { SCRIBBLE = 0xA5, READS_TO_HOLD_A_WRITE = 4, ADDRESS_BITS = 48 };

struct strict_faults strict_faults;

static bool is_due(atomic_long *fault)
{
    return *fault > 0 && (*fault)-- > 0;
}

static bool has_mode(const struct state *state, int mode)
{
    return state->profile->mr_mode & mode;
}

/* ---- Memory ---- */

struct region {
    struct ppi_list node;
    struct fid_mr outer, *inner;
    struct state *state;
    struct fid *domain;
    const uint8_t *data;
    size_t size;
    uint64_t access, key;
    bool is_bound;
};

static struct region *region_of(struct fid *fid)
{
    return PPI_OWNER(fid, struct region, outer.fid);
}

/* Until then it has no key and no descriptor, and peers cannot reach it. */
static int enable(struct region *region)
{
    region->outer.key = region->key;
    region->outer.mem_desc = region;
    return region->state->real_domain.mr->reg(region->domain, region->data, region->size,
                                              region->access, 0, region->key, 0, &region->inner,
                                              NULL);
}

static int bind_region(struct fid *fid, struct fid *to, uint64_t flags)
{
    struct region *region = region_of(fid);
    REQUIRE(has_mode(region->state, FI_MR_ENDPOINT));
    REQUIRE(to == &region->state->endpoint->fid && flags == 0);
    region->is_bound = true;
    return 0;
}

static int control_region(struct fid *fid, int command, void *argument)
{
    (void)argument;
    REQUIRE(command == FI_ENABLE && region_of(fid)->is_bound);
    return enable(region_of(fid));
}

static int close_region(struct fid *fid)
{
    struct region *region = region_of(fid);
    if (region->inner)
        fi_close(&region->inner->fid);
    ppi_list_remove(&region->node);
    free(region);
    return 0;
}

static struct fi_ops region_ops = {sizeof region_ops, close_region, bind_region,
                                   .control = control_region};

static int register_region(struct fid *domain, const void *data, size_t size, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **made,
                           void *context)
{
    (void)context;
    struct state *state = domain->context;
    REQUIRE(offset == 0 && flags == 0);
    if (is_due(&strict_faults.registrations_to_refuse) ||
        ((uintptr_t)data < strict_faults.unpinnable_end &&
         (uintptr_t)data + size > strict_faults.unpinnable_start))
        return -FI_EFAULT;
    /* The real provider takes offsets, so such a key tells the writer where its region begins. */
    if (has_mode(state, FI_MR_PROV_KEY))
        key = (uintptr_t)data | (++state->last_key % 0x8000) << ADDRESS_BITS;
    else
        REQUIRE(key <= UINT32_MAX);
    struct region *region = malloc(sizeof *region);
    REQUIRE(region);
    *region = (struct region){
        .outer = {{FI_CLASS_MR, .ops = &region_ops}, .key = FI_KEY_NOTAVAIL},
        .state = state,
        .domain = domain,
        .data = data,
        .size = size,
        .access = access,
        .key = key,
    };
    ppi_list_append(&state->regions, &region->node);
    *made = &region->outer;
    REQUIRE(has_mode(state, FI_MR_ENDPOINT) || enable(region) == 0);
    return 0;
}

struct fi_ops_mr strict_mr_ops = {sizeof strict_mr_ops, .reg = register_region};

static bool may_use(const struct state *state, const void *descriptor, const uint8_t *data,
                    size_t size, uint64_t access)
{
    PPI_EACH (struct region, region, &state->regions)
        if (region == descriptor)
            return (region->access & access) && data >= region->data &&
                   data + size <= region->data + region->size;
    return !descriptor && !has_mode(state, FI_MR_LOCAL);
}

/* ---- Posting ---- */

static void scribble(void *context)
{
    REQUIRE(context);
    memset(context, SCRIBBLE, sizeof(struct fi_context2));
}

static bool is_as_scribbled(const uint8_t *context)
{
    return context[0] == SCRIBBLE &&
           memcmp(context, context + 1, sizeof(struct fi_context2) - 1) == 0;
}

static ssize_t post_receive(struct fid_ep *endpoint, void *data, size_t size, void *descriptor,
                            fi_addr_t from, void *context)
{
    const struct state *state = endpoint->fid.context;
    REQUIRE(may_use(state, descriptor, data, size, FI_RECV));
    scribble(context);
    return state->real_endpoint.msg->recv(endpoint, data, size, NULL, from, context);
}

static ssize_t post_send(struct fid_ep *endpoint, const void *data, size_t size, void *descriptor,
                         fi_addr_t to, void *context)
{
    const struct state *state = endpoint->fid.context;
    REQUIRE(may_use(state, descriptor, data, size, FI_SEND));
    REQUIRE(size <= state->profile->max_msg_size);
    scribble(context);
    /* With no bytes it still completes, and means nothing to its receiver. */
    const bool is_lost = is_due(&strict_faults.sends_to_lose);
    ssize_t result =
        state->real_endpoint.msg->send(endpoint, data, is_lost ? 0 : size, NULL, to, context);
    strict_faults.sends_to_lose += is_lost && result != 0;
    return result;
}

static ssize_t inject(struct fid_ep *endpoint, const void *data, size_t size, fi_addr_t to)
{
    const struct state *state = endpoint->fid.context;
    REQUIRE(size <= state->profile->inject_size);
    return is_due(&strict_faults.sends_to_lose)
               ? 0
               : state->real_endpoint.msg->inject(endpoint, data, size, to);
}

struct fi_ops_msg strict_msg_ops = {sizeof strict_msg_ops, .recv = post_receive, .send = post_send,
                                    .inject = inject};

struct held_write {
    struct ppi_list node;
    struct fi_msg_rma message;
    struct iovec local;
    struct fi_rma_iov remote;
    void *descriptor;
    int reads;
    bool is_read; /* An RMA read is held in the same way. */
};

static ssize_t hold(struct fid_ep *endpoint, const struct fi_msg_rma *message, uint64_t flags,
                    bool is_read)
{
    struct state *state = endpoint->fid.context;
    /* Without this flag, nothing could ever tell that the bytes are in place. */
    REQUIRE(is_read || (flags & FI_DELIVERY_COMPLETE));
    REQUIRE(!(flags & (FI_REMOTE_CQ_DATA | FI_FENCE)));
    REQUIRE(message->iov_count == 1 && message->rma_iov_count == 1);
    REQUIRE(message->msg_iov->iov_len <= state->profile->max_msg_size);
    scribble(message->context);
    struct held_write *held = malloc(sizeof *held);
    REQUIRE(held);
    *held = (struct held_write){
        .message = {&held->local, NULL, 1, message->addr, &held->remote, 1, message->context, 0},
        .local = *message->msg_iov,
        .remote = *message->rma_iov,
        .descriptor = message->desc ? *message->desc : NULL,
        .is_read = is_read,
    };
    if (has_mode(state, FI_MR_VIRT_ADDR))
        held->remote.addr -= held->remote.key % (UINT64_C(1) << ADDRESS_BITS);
    REQUIRE(held->remote.key != FI_KEY_NOTAVAIL && held->remote.addr <= UINT32_MAX);
    ppi_list_append(&state->held_writes, &held->node);
    return 0;
}

static ssize_t hold_write(struct fid_ep *endpoint, const struct fi_msg_rma *message, uint64_t flags)
{
    return hold(endpoint, message, flags, false);
}

static ssize_t hold_read(struct fid_ep *endpoint, const struct fi_msg_rma *message, uint64_t flags)
{
    return hold(endpoint, message, flags, true);
}

struct fi_ops_rma strict_rma_ops = {sizeof strict_rma_ops, .readmsg = hold_read,
                                    .writemsg = hold_write};

static ssize_t post_held(const struct state *state, const struct held_write *held)
{
    const struct fi_ops_rma *real = state->real_endpoint.rma;
    return held->is_read ? real->readmsg(state->endpoint, &held->message, FI_COMPLETION)
                         : real->writemsg(state->endpoint, &held->message,
                                          FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

static void let_writes_go(struct state *state)
{
    PPI_EACH (struct held_write, held, &state->held_writes) {
        if (++held->reads < READS_TO_HOLD_A_WRITE || state->failed_context)
            continue;
        REQUIRE(may_use(state, held->descriptor, held->local.iov_base, held->local.iov_len,
                        held->is_read ? FI_READ : FI_WRITE));
        if (is_due(&strict_faults.writes_to_fail))
            state->failed_context = held->message.context;
        else if (post_held(state, held) != 0)
            continue;
        ppi_list_remove(&held->node);
        free(held);
    }
}

int strict_close_endpoint(struct fid *fid)
{
    struct state *state = fid->context;
    PPI_EACH (struct region, region, &state->regions)
        REQUIRE(!region->is_bound);
    for (void *held; (held = ppi_list_pop(&state->held_writes));)
        free(held);
    return state->real_endpoint.fid.ops->close(fid);
}

/* ---- Completions ---- */

/* libfabric's event queues take an error through fi_eq_write with this private flag. */
#define WRITE_AS_ERROR (UINT64_C(1) << 60)

static void fail_handshake(const struct state *state)
{
    const struct fi_eq_err_entry entry = {.err = FI_EHOSTUNREACH};
    REQUIRE(state->events);
    REQUIRE(fi_eq_write(state->events, FI_NOTIFY, &entry, sizeof entry, WRITE_AS_ERROR) ==
            sizeof entry);
}

static ssize_t read_queue(struct fid_cq *queue, void *buffer, size_t most)
{
    struct state *state = queue->fid.context;
    let_writes_go(state);
    if (is_due(&strict_faults.handshakes_to_fail))
        fail_handshake(state);
    if (state->failed_context)
        return -FI_EAVAIL;
    struct fi_cq_data_entry *entries = buffer;
    /* The real fi_cq_read calls through the table that it no longer has. */
    const ssize_t count = state->real_queue.ops->readfrom(queue, entries, most, NULL);
    for (ssize_t i = 0; i < count; i++)
        REQUIRE(is_as_scribbled(entries[i].op_context));
    for (ssize_t i = 0; i < count / 2; i++) {
        const struct fi_cq_data_entry first = entries[i];
        entries[i] = entries[count - 1 - i];
        entries[count - 1 - i] = first;
    }
    return count;
}

static ssize_t read_error(struct fid_cq *queue, struct fi_cq_err_entry *entry, uint64_t flags)
{
    struct state *state = queue->fid.context;
    if (!state->failed_context)
        return state->real_queue.ops->readerr(queue, entry, flags);
    *entry = (struct fi_cq_err_entry){.op_context = state->failed_context, .err = FI_EIO};
    state->failed_context = NULL;
    return 1;
}

struct fi_ops_cq strict_cq_ops = {sizeof strict_cq_ops, .read = read_queue, .readerr = read_error};
