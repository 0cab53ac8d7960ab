# Only their headers: each library is loaded when a host needs it (see loader.h).
pkg_check_modules(DISCOVERY REQUIRED hwloc>=2.1 libibverbs libmlx5 numa)
target_include_directories(parcelport_objects SYSTEM PRIVATE ${DISCOVERY_INCLUDE_DIRS})

target_sources(parcelport_objects PRIVATE
    bond.c
    children.c
    descriptors.c
    devices.c
    flow.c
    interfaces.c
    loader.c
    locality.c
    memfd.c
    locked_memory.c
    numa.c
    rdma.c
    rdma_core.c
    sysfs.c
    thread.c
    topology.c
    net.c
    netlink.c
    pages.c
    routing.c
    waiter.c)
