add_unit_test(silence test_silence.c ledger.c)
target_link_libraries(test_silence PRIVATE simulator)
if(PARCELPORT_SANITIZE STREQUAL thread)
    set_tests_properties(silence PROPERTIES LABELS release-only) # It has one thread.
endif()

add_executable(outage outage.c echo.c ledger.c)
target_link_libraries(outage PRIVATE parcelport)

# These tests build on those of rails.
set(environment
    OUTAGE=$<TARGET_FILE:outage>
    MOVER=$<TARGET_FILE:mover>
    JOINER=$<TARGET_FILE:joiner>
    SEND_TO_ALL=$<TARGET_FILE:send_to_all>
    PPRUN=$<TARGET_FILE:pprun>)
add_python_test(failover.outages test_outages.Outages LABELS release-only TIMEOUT 900)
add_python_test(failover.connected test_outages.Connected LABELS release-only)
add_python_test(failover.rxm test_outages.Rxm LABELS release-only)
add_python_test(failover.flaps test_outages.Soak LABELS release-only TIMEOUT 900)
set_property(TEST failover.flaps APPEND PROPERTY LABELS soak)

set(script sh ${CMAKE_CURRENT_SOURCE_DIR}/test_guest.sh ${PROJECT_BINARY_DIR})
add_guest_test(failover.verbs COMMAND ${script} verbs)
add_guest_test(failover.bond-tcp COMMAND ${script} bond-tcp)
add_guest_test(failover.bond-verbs SOAK COMMAND ${script} bond-verbs)
add_guest_test(failover.no-fallback SOAK COMMAND ${script} no-fallback)
