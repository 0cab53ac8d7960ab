foreach(topic arrival auth calls lock long_copy pacer packed pool race rails ring roster settings tuner
        table timer units)
    add_unit_test(${topic} test_${topic}.c)
endforeach()
file(GLOB_RECURSE settings_page CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/settings.md)
target_compile_definitions(test_settings PRIVATE SETTINGS_MANUAL="${settings_page}")

add_unit_test(credits test_credits.c)
add_library(peer_fixture OBJECT peer_fixture.c)
target_link_libraries(peer_fixture PUBLIC parcelport_internal PkgConfig::CMOCKA)
foreach(topic background inbox outbox routes)
    add_unit_test(${topic} test_${topic}.c)
    target_link_libraries(test_${topic} PRIVATE peer_fixture)
endforeach()

add_unit_test(libfabric test_libfabric.c)
target_include_directories(test_libfabric SYSTEM PRIVATE ${loaded_headers})
wrap_functions(test_libfabric PRIVATE ppi_load_library ppi_sysfs_glob uname)
