# One suite, run on every provider. A topic joins by a line here, and a provider in matrix.cmake.

set(topics
    accesses
    async_errors
    atomics
    background
    breaks
    calls
    children
    collective_data
    collective_faults
    collectives
    connecting
    deferred
    disconnecting
    errors
    event_loop
    failed_calls
    group_data
    group_faults
    groups
    handlers
    interrupts
    keeping
    lanes
    leaving
    life_cycle
    losses
    many_senders
    mixed
    overtaking
    paths
    pinning
    placers
    posting
    progress
    progress_threads
    queues
    regions
    registration
    reply_options
    revoking
    scattered
    shrinking
    signals
    sizes
    surroundings
    threads
    threads_together
    throttling)

# These measure memory and time, which sanitizers distort, and replace malloc, as sanitizers do.
if(NOT PARCELPORT_SANITIZE)
    set(release_topics
        fast_path
        huge
        limits
        many_calls
        many_clients
        many_regions
        resources
        short_calls)
    set(shm_topics stopped_copies)
endif()

add_library(harness OBJECT
    harness/asking.c
    harness/background_thread.c
    harness/connections.c
    harness/footprint.c
    harness/group.c
    harness/hosts.c
    harness/job.c
    harness/libfabric.c
    harness/main.c
    harness/mixed_traffic.c
    harness/rank.c
    harness/region.c
    harness/service.c
    harness/traffic.c)
target_include_directories(harness PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(harness PUBLIC parcelport PkgConfig::CMOCKA Threads::Threads ${CMAKE_DL_LIBS})

# Only some providers have the last three.
set(sources ${topics} ${release_topics} ${shm_topics} descriptors unauthenticated verbs)
list(TRANSFORM sources APPEND .c)
add_executable(conformance ${sources})
target_include_directories(conformance SYSTEM PRIVATE ${loaded_headers})
target_link_libraries(conformance PRIVATE harness m)
target_link_options(conformance PRIVATE
    LINKER:--export-dynamic-symbol=rdma_connect,--export-dynamic-symbol=rdma_accept)

# This one needs the library's private names.
add_executable(test_untrusted_clients untrusted_clients.c $<TARGET_OBJECTS:harness>)
target_link_libraries(test_untrusted_clients PRIVATE parcelport_internal PkgConfig::CMOCKA)
wrap_functions(test_untrusted_clients PRIVATE getaddrinfo ppi_pin_this_library)
foreach(provider shm tcp)
    add_test(NAME untrusted_clients.${provider} COMMAND test_untrusted_clients ${provider})
endforeach()

include(matrix.cmake)
leave_to_soak(THREAD "untrusted_clients.tcp")
