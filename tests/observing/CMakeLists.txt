find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

foreach(program observed stuck)
    add_executable(${program} ${program}.c)
    target_link_libraries(${program} PRIVATE parcelport Threads::Threads)
endforeach()

set(environment
    PYTHONPATH=${PROJECT_SOURCE_DIR}/tests
    PPRUN=$<TARGET_FILE:pprun>
    OBSERVED=$<TARGET_FILE:observed>
    STUCK=$<TARGET_FILE:stuck>
    CONFORMANCE=$<TARGET_FILE:conformance>)
foreach(topic counters log trace merge stuck hosts)
    add_test(NAME observing.${topic}
             COMMAND Python3::Interpreter -B -m unittest -v observing.test_${topic})
    set_tests_properties(observing.${topic} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600)
endforeach()
set_tests_properties(observing.hosts PROPERTIES LABELS release-only)
