# Which topics run on which provider, and with which libfabric. CI runs them all on the main
# providers and a short set on the others, whose remaining topics have the label `soak`.

set(PARCELPORT_LIBFABRIC2 "" CACHE PATH "A folder with a libfabric.so.1 of 2.x, to test on as well")

set(all_topics ${topics} ${release_topics})
set(short_topics background breaks connecting paths pinning posting progress)
# For `tools/dev check`. Each takes about a second, and needs no root.
set(check_topics accesses calls collectives errors keeping lanes paths posting signals)

# add_conformance(NAME PROVIDER [TOPICS topic...] [SOAK_TOPICS topic...] [ENVIRONMENT NAME=VALUE...])
function(add_conformance name provider)
    cmake_parse_arguments(PARSE_ARGV 2 run "" "" "TOPICS;SOAK_TOPICS;ENVIRONMENT")
    set(chosen ${run_TOPICS} ${run_SOAK_TOPICS})
    list(REMOVE_DUPLICATES chosen)
    foreach(topic IN LISTS chosen)
        set(test conformance.${name}.${topic})
        add_test(NAME ${test} COMMAND conformance ${provider} ${topic})
        set_tests_properties(${test} PROPERTIES TIMEOUT 900 ENVIRONMENT "${run_ENVIRONMENT}")
        if(NOT topic IN_LIST run_TOPICS)
            set_property(TEST ${test} APPEND PROPERTY LABELS soak)
        endif()
        if(topic IN_LIST release_topics)
            set_property(TEST ${test} APPEND PROPERTY LABELS release-only)
        endif()
        if(topic STREQUAL huge)
            set_tests_properties(${test} PROPERTIES RESOURCE_LOCK memory)
        endif()
    endforeach()
endfunction()

# ---- The main providers ----

foreach(provider self shm tcp)
    set(its_topics ${all_topics})
    if(provider STREQUAL self)
        # These take two processes.
        list(REMOVE_ITEM its_topics connecting disconnecting group_faults many_clients shrinking)
    endif()
    add_conformance(${provider} ${provider} TOPICS ${its_topics})
    foreach(topic IN LISTS check_topics)
        set_property(TEST conformance.${provider}.${topic} APPEND PROPERTY LABELS check)
    endforeach()
endforeach()
add_conformance(shm shm TOPICS ${shm_topics})
foreach(provider shm tcp)
    add_conformance(${provider} ${provider} TOPICS unauthenticated)
    if(NOT PARCELPORT_SANITIZE STREQUAL thread)
        add_conformance(${provider} ${provider} TOPICS descriptors)
    endif()
endforeach()
# Its limit on open files is low. Unless the user is root, Linux counts against that limit the
# descriptors that any other test of the same user has in flight.
if(TEST conformance.shm.descriptors)
    set_tests_properties(conformance.shm.descriptors PROPERTIES RUN_SERIAL ON)
endif()
# Touching 8 GiB takes 10 to 25 s on a virtual machine, so CI does it only once for each provider.
# Nor do the topics on threads depend on how large parcels move.
set(most_topics ${all_topics})
list(REMOVE_ITEM most_topics children event_loop group_data group_faults groups huge limits
     many_senders progress_threads shrinking surroundings threads)
if(PARCELPORT_SANITIZE STREQUAL thread)
    set(most_topics mixed threads_together)
endif()
add_conformance(shm+no-cross-memory shm+no-cross-memory TOPICS ${most_topics}
                SOAK_TOPICS ${all_topics})

# Verbs, in the guest. Each rank has a device of its own, so that all traffic crosses the switch.
# Emulation is slow, so CI runs the topics that depend most on the provider.
set(on_verbs $<TARGET_FILE:conformance> verbs+small+on=rxe0,rxe1)
foreach(topic accesses atomics breaks calls connecting losses paths pinning placers revoking
              scattered signals verbs)
    add_guest_test(conformance.verbs.${topic} COMMAND ${on_verbs} ${topic})
endforeach()
add_guest_test(conformance.verbs SOAK COMMAND ${on_verbs})
add_guest_test(conformance.verbs.two_rails.breaks
               COMMAND $<TARGET_FILE:conformance> verbs+small breaks)
add_guest_test(conformance.verbs.two_rails SOAK COMMAND $<TARGET_FILE:conformance> verbs+small)
# The shared boots are release-only, so this has one of its own.
if(PARCELPORT_SANITIZE MATCHES address)
    add_guest_boot(conformance.verbs soak ${on_verbs})
endif()

# Several topics start many ranks, which sanitizers make slow. `mixed` has the collectives meet
# threads. The last of ThreadSanitizer's are about processes and not threads, or copy much.
set(crowded "collective_data|collective_faults|group_data|shrinking")
leave_to_soak(
    ALWAYS "conformance.(self|tcp).huge|conformance.shm.no-cross-memory.(disconnecting|resources)"
    SANITIZED "conformance.shm.no-cross-memory.([b-l].*|throttling)|conformance.tcp.(${crowded}|disconnecting)"
    THREAD "conformance.self.scattered|conformance.(shm|tcp).(${crowded}|surroundings|throttling|overtaking|scattered|disconnecting)|conformance.tcp.(sizes|deferred|group_faults|groups|unauthenticated)")

# The event loop's full million rounds take about two minutes of processor time on each provider.
if(NOT PARCELPORT_SANITIZE)
    foreach(provider self shm tcp)
        set(name conformance.${provider}.event_loop_million)
        add_test(NAME ${name} COMMAND conformance ${provider} event_loop "loop_wakes_*")
        set_tests_properties(${name} PROPERTIES
            ENVIRONMENT EVENT_LOOP_ROUNDS=1000000 LABELS "soak;release-only" TIMEOUT 900)
    endforeach()
    foreach(provider shm tcp)
        add_conformance(long.${provider} ${provider} SOAK_TOPICS many_clients
                        ENVIRONMENT CONNECTIONS=100000 KILLS=1000)
    endforeach()
endif()

# ---- The others ----

if(PARCELPORT_SANITIZE STREQUAL thread)
    return() # A rail shares nothing between threads, whichever it is.
endif()
set(extent TOPICS ${short_topics} SOAK_TOPICS ${all_topics})
if(PARCELPORT_SANITIZE)
    set(extent SOAK_TOPICS ${short_topics})
endif()

set(tcp_rxm "ofi:tcp$<SEMICOLON>ofi_rxm")
add_conformance(ofi:tcp-rxm ${tcp_rxm} ${extent})
add_conformance(ofi:tcp-rxm ${tcp_rxm} SOAK_TOPICS unauthenticated)
add_conformance(ofi:shm ofi:shm ${extent})

# These stand in for hardware: see tests/datagrams/strict.h.
foreach(provider ofi:strict-efa ofi:strict-cxi)
    add_conformance(${provider} ${provider} TOPICS breaks paths pinning revoking
                    SOAK_TOPICS ${short_topics} accesses regions signals sizes
                    ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:strict_libfabric>)
endforeach()

# add_guest_conformance(NAME PROVIDER [NAME=VALUE...]). Emulation is slow, so the short set is less.
function(add_guest_conformance name provider)
    set(command env ${ARGN} $<TARGET_FILE:conformance> ${provider}+small+on=rxe0,rxe1)
    add_guest_test(conformance.${name}.paths COMMAND ${command} paths)
    add_guest_test(conformance.${name} SOAK COMMAND ${command})
endfunction()

set(verbs_rxm "ofi:verbs$<SEMICOLON>ofi_rxm")
add_guest_conformance(ofi:verbs-rxm ${verbs_rxm})

# libfabric is loaded at run time, so one build serves both versions. The suite checks which it got.
set(on_libfabric2 LD_LIBRARY_PATH=${PARCELPORT_LIBFABRIC2} EXPECTED_LIBFABRIC=2)
if(PARCELPORT_LIBFABRIC2)
    add_conformance(libfabric2.tcp tcp ${extent} ENVIRONMENT ${on_libfabric2})
    add_conformance(libfabric2.tcp tcp TOPICS unauthenticated ENVIRONMENT ${on_libfabric2})
    add_conformance(libfabric2.ofi:tcp-rxm ${tcp_rxm} ${extent} ENVIRONMENT ${on_libfabric2})
    add_conformance(libfabric2.ofi:shm ofi:shm ${extent} ENVIRONMENT ${on_libfabric2})
    add_guest_conformance(libfabric2.verbs verbs ${on_libfabric2})
    add_guest_conformance(libfabric2.ofi:verbs-rxm ${verbs_rxm} ${on_libfabric2})
else()
    set(reason "This test needs libfabric 2.x, from micromamba or PARCELPORT_LIBFABRIC2.")
    add_test(NAME conformance.libfabric2 COMMAND sh -c "echo '${reason}'; exit 77")
    set_tests_properties(conformance.libfabric2 PROPERTIES SKIP_RETURN_CODE 77)
endif()

leave_to_soak(ALWAYS "conformance.libfabric2.ofi:.*.(background|connecting|progress)"
              SANITIZED "conformance.ofi:strict-(cxi..*|efa.(breaks|revoking))")
