/* A rail that brings what the script says. It holds the core to provider.h, and touches every byte
 * that a real one would. */
#include "base/error.h"
#include "core/parcels/grant.h"
#include "tests/fuzz/frames.h"

struct item {
    struct ppi_list node;
    struct ppi_event event;
    struct ppi_change change;
    struct ppi_transfer read;
};

static struct {
    struct ppi_rail base;
    struct ppi_list events, changes, reads;
    struct ppi_list spent; /* Freed at the next release. */
    struct ppi_link *newest;
    int links, exposures;
} rail;

static struct item *add(struct ppi_list *list, struct ppi_event event)
{
    struct item *item = allocate_exactly(sizeof *item);
    item->event = event;
    ppi_list_append(list, &item->node);
    return item;
}

/* ---- Links ---- */

static struct ppi_link *new_link(void)
{
    struct ppi_link *link = allocate_exactly(sizeof *link);
    *link = (struct ppi_link){&rail.base, .can_read = rail.base.caps.lossless, .destination = ""};
    rail.links++;
    return link;
}

static struct ppi_change *add_change(enum ppi_change_kind kind, struct ppi_link *link)
{
    struct ppi_change *change = &add(&rail.changes, (struct ppi_event){0})->change;
    *change = (struct ppi_change){.kind = kind, .link = link};
    return change;
}

static bool reaches(const struct ppi_rail *base, int rank, const void *address)
{
    (void)base, (void)address;
    return rank == 1;
}

static pp_status connect_link(struct ppi_rail *base, const void *address,
                              const struct ppi_hello *hello, const void *key,
                              struct ppi_link **link, struct ppi_error *error)
{
    (void)key;
    (void)error;
    (void)base, (void)address, (void)hello;
    *link = rail.newest = new_link();
    (*link)->is_up = true;
    return PP_OK;
}

static void accept_link(struct ppi_link *link)
{
    add_change(PPI_LINK_UP, rail.newest = link);
}

static void close_link(struct ppi_link *link)
{
    PPI_EACH (struct item, item, &rail.changes)
        if (item->change.link == link)
            ppi_list_move(&rail.spent, &item->node);
    PPI_EACH (struct item, item, &rail.reads)
        if (item->change.link == link) {
            item->event.kind = PPI_EVENT_FAILED;
            ppi_list_move(&rail.events, &item->node);
        }
    if (rail.newest == link)
        rail.newest = NULL;
    rail.links--;
    free(link);
}

static bool next_change(struct ppi_rail *base, struct ppi_change *change)
{
    (void)base;
    struct item *item = ppi_list_pop(&rail.changes);
    if (!item)
        return false;
    *change = item->change;
    ppi_list_append(&rail.spent, &item->node);
    ppi_error_set(&change->reason, "the script broke the link");
    return true;
}

/* ---- Traffic ---- */

static enum ppi_outcome finish(struct ppi_operation *operation)
{
    if (!operation)
        return PPI_COPIED;
    add(&rail.events, (struct ppi_event){PPI_EVENT_DONE, .operation = operation});
    return PPI_POSTED;
}

static bool send_parts(struct ppi_link *link, const void *front, size_t front_size,
                       const void *back, size_t back_size)
{
    require(front_size + back_size <= PPI_FRAME_SIZE + link->rail->piece_size);
    look_at(front, front_size);
    look_at(back, back_size);
    return true;
}

static enum ppi_outcome send_frame(struct ppi_link *link, const void *frame, size_t size,
                                   struct ppi_operation *operation)
{
    send_parts(link, frame, size, NULL, 0);
    return finish(rail.base.caps.lossless ? NULL : operation);
}

static pp_status expose(struct ppi_rail *base, void *data, size_t size, unsigned rights,
                        struct ppi_registration *exposure, struct ppi_error *error)
{
    (void)error;
    (void)base, (void)rights;
    require(size > 0);
    look_at(data, size);
    *exposure = (struct ppi_registration){.key = size, .handle = data};
    rail.exposures++;
    return PP_OK;
}

static void deregister_memory(struct ppi_rail *base, struct ppi_registration *exposure)
{
    (void)base;
    look_at(exposure->handle, exposure->key);
    rail.exposures--;
}

static enum ppi_outcome write_to(struct ppi_link *link, const struct ppi_transfer *transfer,
                                 struct ppi_operation *operation)
{
    require(operation ? transfer->size > 0 : transfer->size <= link->rail->inject_size);
    require(transfer->tag != 0 || (operation && link->rail->caps.rma_put));
    require(link->rail->tag_bits == 64 || transfer->tag <= UINT32_MAX);
    look_at(transfer->local, transfer->size);
    return finish(operation);
}

static enum ppi_outcome read_from(struct ppi_link *link, const struct ppi_transfer *transfer,
                                  struct ppi_operation *operation)
{
    struct item *item =
        add(&rail.reads, (struct ppi_event){PPI_EVENT_DONE, .operation = operation});
    item->read = *transfer;
    item->change.link = link;
    return PPI_POSTED;
}

static int poll_events(struct ppi_rail *base, struct ppi_event *events, int most)
{
    (void)base;
    int count = 0;
    for (struct item *item; count < most && (item = ppi_list_pop(&rail.events));) {
        events[count++] = item->event;
        ppi_list_append(&rail.spent, &item->node);
    }
    return count;
}

static void release(struct ppi_rail *base)
{
    (void)base;
    PPI_EACH (struct item, item, &rail.spent) {
        if (item->event.kind == PPI_EVENT_FRAME)
            free((void *)item->event.frame);
        free(item);
    }
    ppi_list_init(&rail.spent);
}

static bool arm(struct ppi_rail *base)
{
    (void)base;
    return ppi_list_is_empty(&rail.events) && ppi_list_is_empty(&rail.changes);
}

static void destroy(struct ppi_rail *base)
{
    ppi_list_splice(&rail.spent, &rail.events);
    for (struct ppi_change request; next_change(base, &request);)
        close_link(request.link);
    release(base);
    require(rail.links == 0 && rail.exposures == 0);
}

/* ---- For the script ---- */

struct ppi_rail *rail_open(enum rail_kind kind)
{
    static const struct ppi_rail_ops ops = {
        .reaches = reaches,
        .connect = connect_link,
        .accept = accept_link,
        .close = close_link,
        .next_change = next_change,
        .send = send_frame,
        .send_parts = send_parts,
        .register_memory = expose,
        .deregister_memory = deregister_memory,
        .write = write_to,
        .read = read_from,
        .read_registered = read_from,
        .poll = poll_events,
        .release = release,
        .arm = arm,
        .destroy = destroy,
    };
    memset(&rail, 0, sizeof rail);
    rail.base = (struct ppi_rail){
        .ops = &ops,
        .provider = "script",
        .fd = -1,
        .piece_size = 8 * PPI_KIB,
        .caps = {.lossless = kind == LIKE_SHM,
                 .write = true,
                 .read = true,
                 .rma_put = kind == LIKE_TCP || kind == LIKE_VERBS,
                 .rma_get = kind == LIKE_VERBS},
        .rendezvous_threshold = LARGE,
        .min_stripe = LARGE,
        .max_stripe = 2 * LARGE,
        .tag_bits = kind == LIKE_TCP ? 64 : 32,
        .inject_size = 64,
        .local_memory = kind == LIKE_SHM ? &local_memory_ops : NULL,
    };
    ppi_list_init(&rail.events);
    ppi_list_init(&rail.changes);
    ppi_list_init(&rail.reads);
    ppi_list_init(&rail.spent);
    return &rail.base;
}

void rail_bring_frame(void *frame, size_t size)
{
    add(&rail.events, (struct ppi_event){PPI_EVENT_FRAME, (uint32_t)size, .frame = frame});
}

void rail_bring_tag(uint64_t tag)
{
    add(&rail.events,
        (struct ppi_event){PPI_EVENT_LANDED, .tag = rail.base.tag_bits < 64 ? (uint32_t)tag : tag});
}

void rail_bring_hello(const struct ppi_hello *hello)
{
    add_change(PPI_LINK_REQUESTED, new_link())->hello = *hello;
}

void rail_land(pp_port *lane, struct input bytes)
{
    struct item *item = ppi_list_first(&rail.reads);
    const struct ppi_grant *grant = ppi_list_first(&lane->grants.all);
    if (item) {
        take(&bytes, item->read.local, item->read.size);
        ppi_list_move(&rail.events, &item->node);
    } else if (grant) {
        take(&bytes, grant->registration.handle, grant->registration.key);
        rail_bring_tag(grant->tag);
    }
}

void rail_break(void)
{
    if (rail.newest)
        add_change(PPI_LINK_DOWN, rail.newest);
}
