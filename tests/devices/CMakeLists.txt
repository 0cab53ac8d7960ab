add_custom_command(OUTPUT paired.xml shared.xml clustered.xml
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/topology.py .
    DEPENDS topology.py)
add_custom_target(topologies ALL DEPENDS paired.xml)

add_unit_test(selection test_selection.c)
add_dependencies(test_selection topologies)
target_compile_definitions(test_selection PRIVATE TOPOLOGIES="${CMAKE_CURRENT_BINARY_DIR}")

foreach(library ibverbs mlx5)
    add_library(mock_${library} MODULE rdma_core_mock.c)
    set_target_properties(mock_${library} PROPERTIES
        OUTPUT_NAME ${library} SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY mock)
    target_include_directories(mock_${library} SYSTEM PRIVATE ${loaded_headers})
endforeach()

foreach(topic discovery traffic ppinfo check pollers)
    add_python_test(devices.${topic} test_${topic})
endforeach()
# Sanitizers see the same code in the others. None of it has a second thread.
set_tests_properties(devices.traffic PROPERTIES LABELS release-only)
if(PARCELPORT_SANITIZE MATCHES thread)
    set_tests_properties(devices.discovery devices.ppinfo devices.check PROPERTIES
        LABELS release-only)
endif()

add_executable(computer computer.c)
target_link_libraries(computer PRIVATE parcelport)
add_executable(placement placement.c)
target_link_libraries(placement PRIVATE parcelport)
set(in_guest ${CMAKE_CURRENT_SOURCE_DIR}/test_guest.sh ${PROJECT_BINARY_DIR})
add_guest_test(devices.numa COMMAND ${in_guest} numa)
add_guest_test(devices.ppinfo COMMAND ${in_guest} ppinfo)
add_guest_test(devices.more-numa SOAK COMMAND ${in_guest} more-numa)
add_guest_test(devices.broken-rail SOAK COMMAND ${in_guest} broken-rail)
add_guest_test(devices.bond SOAK COMMAND ${in_guest} bond)
