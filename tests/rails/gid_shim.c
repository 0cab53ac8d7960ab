/* Preloaded in front of librdmacm, to let Soft-RoCE pass for InfiniBand. The kernel accepts AF_IB
 * only on real InfiniBand. So this library checks each such address, and replaces it by the IPv4
 * address in the last bytes of its GID. */
#include <dlfcn.h>
#include <endian.h>
#include <infiniband/ib.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))
#define FIND_REAL(name)     \
    __typeof__(name) *real; \
    memcpy(&real, &(void *){dlsym(dlopen("librdmacm.so.1", RTLD_NOW), #name)}, sizeof real)

static struct sockaddr *translate(struct sockaddr *address, struct sockaddr_in *ip)
{
    if (!address || address->sa_family != AF_IB)
        return address;
    struct sockaddr_ib ib;
    memcpy(&ib, address, sizeof ib);
    /* librdmacm binds to the wildcard itself, to learn whether the kernel has AF_IB. */
    if (ib.sib_addr.sib_addr32[0] == 0)
        return address;
    const uint64_t service = be64toh(ib.sib_sid & ib.sib_sid_mask);
    if ((service & RDMA_IB_IP_PS_MASK) != RDMA_IB_PS_IB || be16toh(ib.sib_pkey) != 0x8001) {
        fputs("gid_shim: wrong port space or partition key\n", stderr);
        abort();
    }
    *ip = (struct sockaddr_in){.sin_family = AF_INET,
                               .sin_port = htobe16((uint16_t)service),
                               .sin_addr = {ib.sib_addr.sib_addr32[3]}};
    return (struct sockaddr *)ip;
}

EXPORTED int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id,
                            void *context, enum rdma_port_space ps)
{
    FIND_REAL(rdma_create_id);
    return real(channel, id, context, ps == RDMA_PS_IB ? RDMA_PS_TCP : ps);
}

EXPORTED int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
    FIND_REAL(rdma_bind_addr);
    return real(id, translate(addr, &(struct sockaddr_in){0}));
}

EXPORTED int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr,
                               struct sockaddr *dst_addr, int timeout_ms)
{
    FIND_REAL(rdma_resolve_addr);
    return real(id, translate(src_addr, &(struct sockaddr_in){0}),
                translate(dst_addr, &(struct sockaddr_in){0}), timeout_ms);
}
