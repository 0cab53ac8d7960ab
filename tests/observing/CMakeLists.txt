foreach(program observed stuck)
    add_executable(${program} ${program}.c)
    target_link_libraries(${program} PRIVATE parcelport Threads::Threads)
endforeach()

set(environment
    PPRUN=$<TARGET_FILE:pprun>
    OBSERVED=$<TARGET_FILE:observed>
    STUCK=$<TARGET_FILE:stuck>
    CONFORMANCE=$<TARGET_FILE:conformance>)
foreach(topic counters log trace merge stuck hosts)
    add_python_test(observing.${topic} test_${topic})
endforeach()
set_tests_properties(observing.hosts PROPERTIES LABELS release-only)
# The merge has one thread.
if(PARCELPORT_SANITIZE MATCHES thread)
    set_tests_properties(observing.merge PROPERTIES LABELS release-only)
endif()
