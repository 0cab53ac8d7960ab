# One suite, run on every provider. A provider or a topic joins by a line here.

set(providers
    self
    shm
    shm+no-cross-memory
    tcp)

set(topics
    accesses
    atomics
    breaks
    calls
    collective_data
    collective_faults
    collectives
    errors
    event_loop
    failed_calls
    handlers
    keeping
    lanes
    life_cycle
    paths
    placers
    posting
    progress
    progress_threads
    regions
    registration
    revoking
    signals
    sizes
    threads)

# These measure memory and time, which sanitizers distort, and replace malloc, as sanitizers do.
if(NOT PARCELPORT_SANITIZE)
    set(release_topics
        fast_path
        huge
        many_calls
        resources)
endif()

add_library(harness OBJECT
    harness/asking.c
    harness/job.c
    harness/libfabric.c
    harness/main.c
    harness/rank.c
    harness/region.c
    harness/traffic.c)
target_include_directories(harness PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(harness PUBLIC parcelport PkgConfig::CMOCKA Threads::Threads ${CMAKE_DL_LIBS})

set(sources ${topics} ${release_topics})
list(TRANSFORM sources APPEND .c)
add_executable(conformance ${sources})
target_link_libraries(conformance PRIVATE harness m)

foreach(provider IN LISTS providers)
    foreach(topic IN LISTS topics release_topics)
        set(name conformance.${provider}.${topic})
        add_test(NAME ${name} COMMAND conformance ${provider} ${topic})
        set_tests_properties(${name} PROPERTIES TIMEOUT 900)
        if(topic IN_LIST release_topics)
            set_tests_properties(${name} PROPERTIES LABELS release-only)
        endif()
        if(topic STREQUAL huge)
            set_tests_properties(${name} PROPERTIES RESOURCE_LOCK memory)
        endif()
    endforeach()
endforeach()

# Touching 8 GiB takes 10 to 25 s on a virtual machine, so CI does it only once for each provider.
if(huge IN_LIST release_topics)
    set_property(TEST conformance.shm+no-cross-memory.huge APPEND PROPERTY LABELS soak)
endif()

# The event loop's full million rounds take up to a minute on each provider.
if(NOT PARCELPORT_SANITIZE)
    foreach(provider self shm tcp)
        set(name conformance.${provider}.event_loop_million)
        add_test(NAME ${name} COMMAND conformance ${provider} event_loop "*other_threads*")
        set_tests_properties(${name} PROPERTIES
            ENVIRONMENT EVENT_LOOP_ROUNDS=1000000 LABELS "soak;release-only" TIMEOUT 900)
    endforeach()
endif()
