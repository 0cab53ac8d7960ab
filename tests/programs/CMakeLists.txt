# The examples and the tools, run as their users run them.
function(add_program_test name)
    add_python_test(programs.${name} test_${name})
    set_property(TEST programs.${name} PROPERTY LABELS ${ARGN})
endfunction()

add_program_test(futures)
add_program_test(hello)
add_program_test(kvstore)
add_program_test(partitioned)
add_program_test(tasks)
add_program_test(updates)
add_program_test(wordcount)
add_program_test(wordcount_of_system_files release-only)
add_program_test(ppperf)
add_program_test(ppperf_batches)
add_program_test(ppperf_launchers release-only)
add_program_test(ppperf_options)
add_program_test(ppperf_server)
add_program_test(ppperf_verify)
add_program_test(sgd)
add_program_test(bench release-only)
leave_to_soak(ALWAYS programs.wordcount_of_system_files
              SANITIZED "programs.(ppperf|ppperf_server|ppperf_verify|sgd)"
              THREAD "programs.(kvstore|wordcount|tasks)")

# ppperf, with a file between it and the library.
function(add_wrapped_ppperf name)
    add_executable(${name} ${name}.c ${PROJECT_SOURCE_DIR}/tools/ppperf/main.c)
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
    target_link_libraries(${name} PRIVATE ppperf_parts parcelport)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    wrap_functions(${name} PRIVATE ${ARGN})
endfunction()

add_wrapped_ppperf(ppperf_faulty pp_open pp_send pp_post pp_call pp_put pp_put_signal pp_get
                   pp_atomic pp_broadcast pp_allgather pp_allreduce pp_post_broadcast
                   pp_post_reduce pp_post_allreduce pp_post_reduce_scatter pp_post_allgather
                   pp_post_alltoall poll)
add_wrapped_ppperf(ppperf_watched pp_open pp_alloc pp_register pp_send pp_post pp_get pp_wait)
