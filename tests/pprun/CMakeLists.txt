add_unit_test(pprun_protocol test_protocol.c)
target_link_libraries(test_pprun_protocol PRIVATE pprun_parts)

add_executable(meet meet.c)
target_link_libraries(meet PRIVATE parcelport)
# Like a user's program, it finds the library only through LD_LIBRARY_PATH.
add_executable(meet_without_rpath meet.c)
target_link_libraries(meet_without_rpath PRIVATE parcelport)
set_target_properties(meet_without_rpath PROPERTIES SKIP_BUILD_RPATH ON)
add_executable(port_steps port_steps.c)
target_link_libraries(port_steps PRIVATE parcelport)
add_library(jumping_clock MODULE jumping_clock.c)

set(environment
    PPRUN=$<TARGET_FILE:pprun>
    MEET=$<TARGET_FILE:meet>
    MEET_WITHOUT_RPATH=$<TARGET_FILE:meet_without_rpath>
    LIBRARY_FOLDER=$<TARGET_FILE_DIR:parcelport>
    JUMPING_CLOCK=$<TARGET_FILE:jumping_clock>
    PORT_STEPS=$<TARGET_FILE:port_steps>)
foreach(topic usage ranks streams endings open_ports orphans ssh networks other_user)
    add_python_test(pprun_${topic} test_${topic})
endforeach()
add_python_test(pprun_allocations test_allocations.VariablesTest)
add_python_test(pprun_flux test_allocations.FluxTest)
add_python_test(pprun_real_slurm test_allocations.RealSlurmTest LABELS soak)
add_python_test(pprun_login_retries test_jump_host.RetryTest)
add_python_test(pprun_jump_host test_jump_host.JumpHostTest LABELS release-only)
# A sanitizer's runtime refuses to load after another preloaded library.
add_python_test(pprun_wall_clock test_wall_clock LABELS release-only)
# It mostly waits, on processes that are then killed before a sanitizer could report.
set_tests_properties(pprun_orphans PROPERTIES LABELS release-only)
# pprun's only other thread writes its output, and the other topics keep that thread busier.
if(PARCELPORT_SANITIZE MATCHES thread)
    set_tests_properties(pprun_usage pprun_ranks pprun_ssh pprun_allocations pprun_flux
                         pprun_login_retries PROPERTIES LABELS release-only)
endif()

leave_to_soak(SANITIZED "pprun_(ssh|networks|login_retries|streams)"
              THREAD "pprun_(endings|open_ports|usage)")
