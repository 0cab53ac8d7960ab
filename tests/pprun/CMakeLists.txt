add_unit_test(pprun_protocol test_protocol.c)
target_link_libraries(test_pprun_protocol PRIVATE pprun_parts)

add_executable(meet meet.c)
target_link_libraries(meet PRIVATE parcelport)
add_executable(port_steps port_steps.c)
target_link_libraries(port_steps PRIVATE parcelport)

set(environment
    PPRUN=$<TARGET_FILE:pprun>
    MEET=$<TARGET_FILE:meet>
    PORT_STEPS=$<TARGET_FILE:port_steps>)
foreach(topic usage ranks streams endings open_ports orphans ssh networks)
    add_python_test(pprun_${topic} test_${topic})
endforeach()
# It mostly waits, on processes that are then killed before a sanitizer could report.
set_tests_properties(pprun_orphans PROPERTIES LABELS release-only)
# pprun's one thread prints, and the other topics keep it busier than these do.
if(PARCELPORT_SANITIZE MATCHES thread)
    set_tests_properties(pprun_usage pprun_ranks pprun_ssh PROPERTIES LABELS release-only)
endif()
