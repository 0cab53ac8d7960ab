# The examples and the tools, run as their users run them.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

function(add_program_test name)
    add_test(NAME programs.${name}
             COMMAND Python3::Interpreter -B -m unittest -v test_${name}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(programs.${name} PROPERTIES
        ENVIRONMENT BUILD_DIR=${PROJECT_BINARY_DIR}
        LABELS "${ARGN}"
        TIMEOUT 600)
endfunction()

add_program_test(futures)
add_program_test(hello)
add_program_test(kvstore)
add_program_test(partitioned)
add_program_test(tasks)
add_program_test(wordcount)
add_program_test(wordcount_of_system_files release-only)
add_program_test(ppperf)
add_program_test(bench release-only)
