add_unit_test(plan test_plan.c)
add_unit_test(pairing test_pairing.c)
add_dependencies(test_pairing topologies)
target_compile_definitions(test_pairing PRIVATE TOPOLOGIES="${PROJECT_BINARY_DIR}/tests/devices")

add_executable(mover mover.c)
target_link_libraries(mover PRIVATE parcelport)

# These tests build on those of start-up.
set(environment
    MOVER=$<TARGET_FILE:mover>
    STRICT_LIBFABRIC=$<TARGET_FILE_DIR:strict_libfabric>
    MOCK_RDMA_CORE=$<TARGET_FILE_DIR:mock_ibverbs>
    PPINFO=$<TARGET_FILE:ppinfo>
    PPPERF=$<TARGET_FILE:ppperf>
    JOINER=$<TARGET_FILE:joiner>
    SEND_TO_ALL=$<TARGET_FILE:send_to_all>
    PPRUN=$<TARGET_FILE:pprun>)
add_python_test(rails.mixed test_networks.Mixed)
foreach(topic networks.Networks networks.ConnectTimeout collectives striping fallback
              fabrics.Rxm fabrics.Auto fabrics.Slingshot)
    add_python_test(rails.${topic} test_${topic} LABELS release-only)
endforeach()

foreach(topic BlackHoles Nat Interfaces Causes)
    add_python_test(rails.obstacles.${topic} test_obstacles.${topic} LABELS release-only)
endforeach()
add_python_test(rails.fabric_report test_fabric_report LABELS release-only)

# Every kind of operation over several links, with resets.
add_test(NAME rails.streams COMMAND conformance tcp mixed)
set_tests_properties(rails.streams PROPERTIES
    ENVIRONMENT "PP_TCP_STREAMS=3;PP_MIN_STRIPE_SIZE=32K"
    TIMEOUT 600)

add_executable(test_ports test_ports.c)
target_link_libraries(test_ports PRIVATE harness)
function(add_ports_test name provider)
    add_test(NAME rails.ports.${name} COMMAND test_ports ${provider})
    set_tests_properties(rails.ports.${name} PROPERTIES ENVIRONMENT "${ARGN}" TIMEOUT 300)
endfunction()
add_ports_test(tcp tcp)
add_ports_test(ofi:tcp-rxm "ofi:tcp$<SEMICOLON>ofi_rxm")
if(PARCELPORT_LIBFABRIC2)
    set(on_libfabric2 LD_LIBRARY_PATH=${PARCELPORT_LIBFABRIC2} EXPECTED_LIBFABRIC=2)
    add_ports_test(libfabric2.tcp tcp ${on_libfabric2})
    add_ports_test(libfabric2.ofi:tcp-rxm "ofi:tcp$<SEMICOLON>ofi_rxm" ${on_libfabric2})
endif()

add_executable(test_stalled_senders test_stalled_senders.c)
target_link_libraries(test_stalled_senders PRIVATE harness)
function(add_stalled_senders_test name provider label)
    add_test(NAME rails.stalled_senders.${name} COMMAND test_stalled_senders ${provider})
    set_tests_properties(rails.stalled_senders.${name} PROPERTIES
        ENVIRONMENT "${ARGN}" LABELS "release-only;${label}" TIMEOUT 300)
endfunction()
add_stalled_senders_test(tcp tcp "")
add_stalled_senders_test(ofi:tcp-rxm "ofi:tcp$<SEMICOLON>ofi_rxm" soak)
if(PARCELPORT_LIBFABRIC2)
    add_stalled_senders_test(libfabric2.tcp tcp "" ${on_libfabric2})
endif()

add_library(gid_shim MODULE gid_shim.c)
target_include_directories(gid_shim SYSTEM PRIVATE ${loaded_headers})
target_link_libraries(gid_shim PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(gid_shim PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/rails)

foreach(topic striping fallback)
    add_guest_test(rails.${topic}
        COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/test_verbs.sh ${PROJECT_BINARY_DIR} ${topic})
endforeach()
foreach(topic gid unused-fabric)
    add_guest_test(rails.${topic} SOAK
        COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/test_verbs.sh ${PROJECT_BINARY_DIR} ${topic})
endforeach()
