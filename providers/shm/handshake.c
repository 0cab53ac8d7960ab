/* The handshake that sets up a link's shared memory.
 *
 * The connector sends its greeting. The listener answers with its proof, the rings and its
 * doorbell. The connector then sends its own doorbell. So neither end shares memory with a process
 * that has not proved that it has the job's token. */
#include "providers/shm/handshake.h"

#include <errno.h>

#include "system/descriptors.h"
#include "system/numa.h"

struct answer {
    struct ppi_proof proof;
    uint32_t ring_size;
    uint32_t bit;
};
static_assert(sizeof(struct answer) == 24, "wire format");

static size_t mapping_size_for(uint64_t ring_size)
{
    return PPI_SHM_PAGE + 2 * ring_size;
}

/* The first page holds both struct ppi_shm_end. The ring that the connector reads follows, and then
 * the ring that the listener reads. */
static bool map_rings(struct ppi_shm_link *link, int fd, uint64_t ring_size, enum ppi_role role)
{
    link->mapping_size = mapping_size_for(ring_size);
    link->mapping = ppi_memfd_map(fd, link->mapping_size);
    if (!link->mapping)
        return false;
    struct ppi_shm_end *ends = link->mapping;
    uint8_t *rings = (uint8_t *)link->mapping + PPI_SHM_PAGE;
    link->ours = &ends[role];
    link->theirs = &ends[!role];
    const char *preloaded = getenv("LD_PRELOAD");
    link->ours->refuses_writes =
        link->link.rail->is_service || (preloaded && strstr(preloaded, "vgpreload_memcheck"));
    link->reader = (struct ppi_ring){
        .bytes = rings + role * ring_size, .size = ring_size, .consumed = &link->ours->consumed};
    /* Each end places the ring that it polls on its own NUMA node. */
    ppi_numa_place(link->reader.bytes, ring_size, ppi_shm_rail_of(link->link.rail)->numa_node);
    link->writer = (struct ppi_ring){.bytes = rings + !role * ring_size,
                                     .size = ring_size,
                                     .is_shared = true,
                                     .consumed = &link->theirs->consumed};
    return true;
}

static bool map_doorbell(struct ppi_shm_link *link, int fd, uint32_t bit)
{
    link->their_bit = bit % PPI_SHM_BITS;
    link->their_doorbell = ppi_memfd_map(fd, PPI_SHM_PAGE);
    return link->their_doorbell != NULL;
}

static uint64_t largest_allowed(uint64_t ring_size)
{
    while (ring_size > PPI_SHM_LEAST_RING && !ppi_file_may_hold(mapping_size_for(ring_size)))
        ring_size /= 2;
    return ring_size;
}

bool ppi_shm_send_answer(struct ppi_shm_link *link)
{
    const struct ppi_shm_rail *rail = ppi_shm_rail_of(link->link.rail);
    struct answer answer = {.proof = link->auth.answer,
                            .ring_size = (uint32_t)largest_allowed(rail->ring_size),
                            .bit = link->our_bit};
    const int fds[] = {ppi_memfd_create(mapping_size_for(answer.ring_size)), rail->doorbell_fd};
    if (fds[0] < 0)
        return false;
    bool is_sent = map_rings(link, fds[0], answer.ring_size, PPI_LISTENER) &&
                   ppi_shm_send_message(link->socket, &answer, sizeof answer, fds, 2);
    ppi_discard(fds[0]);
    return is_sent;
}

static bool is_valid(const struct ppi_shm_link *link, const struct answer *answer)
{
    uint32_t size = answer->ring_size;
    errno = EACCES;
    return ppi_proof_equal(answer->proof, link->auth.answer) && size >= PPI_SHM_LEAST_RING &&
           size <= PPI_SHM_MOST_RING && (size & (size - 1)) == 0;
}

bool ppi_shm_receive_answer(struct ppi_shm_link *link)
{
    struct answer answer;
    int fds[2];
    if (!ppi_shm_receive_message(link->socket, &answer, sizeof answer, fds, 2))
        return false;
    bool is_up = is_valid(link, &answer) &&
                 map_rings(link, fds[0], answer.ring_size, PPI_CONNECTOR) &&
                 map_doorbell(link, fds[1], answer.bit) &&
                 ppi_shm_send_message(link->socket, &link->our_bit, sizeof link->our_bit,
                                      &ppi_shm_rail_of(link->link.rail)->doorbell_fd, 1);
    ppi_discard(fds[0]);
    ppi_discard(fds[1]);
    return is_up;
}

bool ppi_shm_receive_doorbell(struct ppi_shm_link *link)
{
    uint32_t bit;
    int fd;
    if (!ppi_shm_receive_message(link->socket, &bit, sizeof bit, &fd, 1))
        return false;
    bool is_up = map_doorbell(link, fd, bit);
    ppi_discard(fd);
    return is_up;
}
