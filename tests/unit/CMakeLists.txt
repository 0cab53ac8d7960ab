foreach(topic arrival auth calls lock long_copy pacer packed pool race rails ring roster settings tuner
        table timer units)
    add_unit_test(${topic} test_${topic}.c)
endforeach()
file(GLOB_RECURSE settings_page CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/settings.md)
target_compile_definitions(test_settings PRIVATE SETTINGS_MANUAL="${settings_page}")
