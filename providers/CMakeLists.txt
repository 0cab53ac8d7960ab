# Only their headers: each library is loaded when a job needs it (see ofi/library.h).
pkg_check_modules(LIBFABRIC REQUIRED libfabric>=1.17 librdmacm)
target_include_directories(parcelport_objects SYSTEM PRIVATE ${LIBFABRIC_INCLUDE_DIRS})

target_sources(parcelport_objects PRIVATE
    choice.c
    proof.c
    ranking.c
    ring.c
    screening.c
    wishes.c
    ofi/address.c
    ofi/blocks.c
    ofi/buffers.c
    ofi/descriptors.c
    ofi/domain.c
    ofi/library.c
    ofi/link.c
    ofi/memory.c
    ofi/queue.c
    ofi/rail.c
    ofi/rdm/audit.c
    ofi/rdm/choice.c
    ofi/rdm/endpoint.c
    ofi/rdm/exposure.c
    ofi/rdm/handshake.c
    ofi/rdm/link.c
    ofi/rdm/rail.c
    ofi/rdm/receive.c
    ofi/rdm/send.c
    ofi/rdm/side.c
    ofi/rdm/sleep.c
    ofi/signals.c
    ofi/tcp.c
    ofi/tcp_traffic.c
    ofi/verbs/memory.c
    ofi/verbs/progress.c
    ofi/verbs/queues.c
    ofi/verbs/rail.c
    ofi/verbs/resolver.c
    ofi/verbs/tickets.c
    ofi/verbs/traffic.c
    self/self.c
    shm/link.c
    shm/neighbour.c
    shm/rail.c
    shm/socket.c
    shm/traffic.c
    shm/transfer.c)
