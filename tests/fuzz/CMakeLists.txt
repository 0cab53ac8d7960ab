add_library(fuzzing OBJECT fuzz.c)
target_link_libraries(fuzzing PUBLIC parcelport_internal)
add_library(replay OBJECT replay.c)
target_link_libraries(replay PUBLIC parcelport_internal)
add_custom_target(fuzzers)

# In the fuzz preset, libFuzzer gives it so many runs. In the others it checks its seeds.
function(add_fuzz_target name runs)
    cmake_parse_arguments(PARSE_ARGV 2 fuzz "" "" "WITH;LINKS;WRAPS")
    add_executable(fuzz_${name} ${name}.c ${fuzz_WITH})
    target_link_libraries(fuzz_${name} PRIVATE fuzzing ${fuzz_LINKS})
    wrap_functions(fuzz_${name} PRIVATE ${fuzz_WRAPS})
    add_dependencies(fuzzers fuzz_${name})
    if(NOT PARCELPORT_SANITIZE MATCHES fuzzer)
        target_link_libraries(fuzz_${name} PRIVATE replay)
        add_test(NAME fuzz.${name} COMMAND fuzz_${name} --seeds)
        set_tests_properties(fuzz.${name} PROPERTIES TIMEOUT 300)
        return()
    endif()
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    set(run ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:fuzz_${name}>)
    math(EXPR more_runs "4 * ${runs}")
    # Some of what the code compares are addresses and times. Without those hints a run repeats.
    add_test(NAME fuzz.${name} COMMAND ${run} ${name} -runs=${runs} -use_cmp=0)
    add_test(NAME fuzz.${name}.soak COMMAND ${run} ${name}.soak -runs=${more_runs} -seed=0)
    set_tests_properties(fuzz.${name} fuzz.${name}.soak PROPERTIES TIMEOUT 900)
    set_tests_properties(fuzz.${name}.soak PROPERTIES LABELS soak)
endfunction()

add_fuzz_target(frames 20000 WITH frames_rail.c frames_neighbour.c frames_program.c frames_seeds.c
                WRAPS ppi_pool_take ppi_pool_take_within ppi_pool_give)
add_fuzz_target(exchange 10000
                WRAPS ppi_bootstrap_allgather ppi_choose_devices ppi_locality_here ppi_shm_open
                      ppi_rdm_open ppi_verbs_open ppi_tcp_open)
add_fuzz_target(roster 20000)
add_fuzz_target(daemon 20000 LINKS pprun_parts WRAPS shell_start)
add_fuzz_target(settings 10000)
add_fuzz_target(hostfile 20000 LINKS pprun_parts)
add_fuzz_target(nodelist 20000 WRAPS reallocarray)
