/* Opens and frees an shm rail. */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/error.h"
#include "providers/shm/shm.h"
#include "system/children.h"
#include "system/descriptors.h"

/* The memory that a lane aims to map for all its local peers, with two rings for each peer. */
enum { ALL_RINGS = 8 * PPI_MIB };

static bool reaches(const struct ppi_rail *rail, int rank, const void *address)
{
    (void)rail, (void)rank;
    return ppi_shm_is_present(address);
}

static void destroy(struct ppi_rail *base)
{
    struct ppi_shm_rail *rail = ppi_shm_rail_of(base);
    /* The links that remain are those that the core was never told of. */
    PPI_EACH_BY (struct ppi_shm_link, link, &rail->links, node)
        ppi_shm_close(&link->link);
    ppi_shm_await_lingering(base);
    if (rail->doorbell)
        munmap(rail->doorbell, PPI_SHM_PAGE);
    ppi_listener_close(&rail->listener);
    ppi_table_free(&rail->auth.filter);
    ppi_table_free(&rail->registrations);
    ppi_close_hidden(rail->presence_socket);
    ppi_discard(rail->doorbell_fd);
    ppi_discard(base->fd);
    free(rail);
}

static const struct ppi_rail_ops ops = {
    .reaches = reaches,
    .connect = ppi_shm_connect,
    .accept = ppi_shm_accept,
    .close = ppi_shm_close,
    .next_change = ppi_shm_next_change,
    .send = ppi_shm_send,
    .send_parts = ppi_shm_send_parts,
    .send_slot = ppi_shm_send_slot,
    .register_memory = ppi_shm_register,
    .deregister_memory = ppi_shm_deregister,
    .write = ppi_shm_write,
    .read = ppi_shm_read,
    .prefers_write = ppi_shm_prefers_write,
    .note_fetch = ppi_shm_note_fetch,
    .poll = ppi_shm_poll,
    .release = ppi_shm_release,
    .arm = ppi_shm_arm,
    .destroy = destroy,
};

/* The more local ranks there are, the smaller each ring is, which bounds the memory of all-to-all
 * traffic. */
static uint64_t choose_ring_size(int local_ranks)
{
    uint64_t size = PPI_SHM_MOST_RING;
    while (size > PPI_SHM_LEAST_RING && 2 * size * (uint64_t)local_ranks > ALL_RINGS)
        size /= 2;
    return size;
}

static bool open_descriptors(struct ppi_shm_rail *rail)
{
    ppi_descriptors_reserve(4);
    if (getrandom(rail->name, sizeof rail->name, 0) != sizeof rail->name)
        return false;
    rail->rail.fd = epoll_create1(EPOLL_CLOEXEC);
    if (rail->rail.fd < 0)
        return false;
    rail->doorbell_fd = ppi_memfd_create(PPI_SHM_PAGE);
    rail->doorbell = rail->doorbell_fd < 0 ? NULL : ppi_memfd_map(rail->doorbell_fd, PPI_SHM_PAGE);
    if (!rail->doorbell)
        return false;
    rail->presence_socket = ppi_shm_bind_presence_socket(rail->name);
    const int listener = rail->presence_socket < 0 ? -1 : ppi_shm_listen(rail->name);
    if (listener < 0)
        return false;
    ppi_hide_from_children(rail->presence_socket);
    const struct ppi_listener_config config = {.handler = ppi_shm_take_greeting,
                                               .user = rail,
                                               .backlog = PPI_RAIL_BACKLOG,
                                               .epoll = {rail->rail.fd, &rail->listener},
                                               .reports_no_files = true};
    return ppi_listener_open(&rail->listener, listener, &config) == 0;
}

static pp_status open_rail(struct ppi_rail *base, const struct ppi_rail_config *config)
{
    struct ppi_shm_rail *rail = ppi_shm_rail_of(base);
    /* A connected peer maps none of our memory, so its accesses travel in frames. */
    if (base->is_service)
        base->local_memory = NULL;
    base->address = rail->name;
    base->address_size = sizeof rail->name;
    *rail = (struct ppi_shm_rail){
        .rail = *base,

        .presence_socket = -1,
        .doorbell_fd = -1,

        .ring_size = choose_ring_size(config->local_ranks),
        .numa_node = config->numa_node,
        .auth = ppi_rail_auth_of(config),
        .log = config->log,
        .heap = config->heap,
    };
    PPI_INIT_LISTS(&rail->active, &rail->busy, &rail->full, &rail->finished, &rail->links,
                   &rail->changed, &rail->lingering);
    for (int bit = 0; bit < PPI_SHM_BITS; bit++)
        ppi_list_init(&rail->idle[bit]);

    if (!open_descriptors(rail))
        return ppi_fail(PP_ERR_PROVIDER, "cannot open the shm provider: %s",
                        ppi_errno_text(errno).text);
    return PP_OK;
}

const struct ppi_provider ppi_shm_provider = {
    .reach = PPI_REACHES_HOST,
    .rail_size = sizeof(struct ppi_shm_rail),
    .rail = {.provider = "shm",
             .ops = &ops,
             .caps = {.lossless = true, .write = true, .read = true, .fetch_tuning = true},
             .tag_bits = 32,
             .local_memory = &ppi_shm_local_memory_ops,
             .piece_size = PPI_SHM_PIECE,
             /* A lower threshold is faster only for a buffer whose bytes never change. */
             .rendezvous_threshold = 128 * PPI_KIB,
             .min_stripe = 32 * PPI_KIB,
             .max_stripe = 2 * PPI_MIB},
    .open = open_rail,
};
