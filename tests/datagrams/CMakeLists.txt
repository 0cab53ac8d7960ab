# The stand-in for libfabric (see strict.h) has a folder of its own, for LD_LIBRARY_PATH.
add_library(strict_libfabric SHARED nics.c objects.c traffic.c)
target_include_directories(strict_libfabric PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(strict_libfabric SYSTEM PRIVATE ${loaded_headers})
target_compile_definitions(strict_libfabric PRIVATE
    REAL_LIBFABRIC="${PARCELPORT_FABRIC_LIBDIR}/libfabric.so.1")
target_link_libraries(strict_libfabric PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(strict_libfabric PROPERTIES
    OUTPUT_NAME fabric
    SOVERSION 1
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/strict)

if(PARCELPORT_SANITIZE STREQUAL thread)
    return()
endif()
add_executable(test_datagrams test_datagrams.c)
target_link_libraries(test_datagrams PRIVATE harness)
foreach(name strict-efa strict-cxi)
    add_test(NAME datagrams.${name} COMMAND test_datagrams ofi:${name})
    set_tests_properties(datagrams.${name} PROPERTIES
        ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:strict_libfabric>
        TIMEOUT 900)
endforeach()
leave_to_soak(SANITIZED "datagrams.strict-(cxi|efa)")
