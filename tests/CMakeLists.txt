# Test programs stay out of bin/, which holds what users run.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

# A cmocka program that may use the library's private names, and is one ctest test. It must be
# quick and need no root, because `tools/dev check` runs it.
function(add_unit_test name)
    add_executable(test_${name} ${ARGN})
    target_link_libraries(test_${name} PRIVATE parcelport_internal PkgConfig::CMOCKA)
    add_test(NAME ${name} COMMAND test_${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300 LABELS check)
endfunction()

# A module or a class of Python's unittest in this folder, as one ctest test. It gets the variables
# in the caller's `environment`. Further arguments are its properties.
function(add_python_test name tests)
    set(variables BUILD_DIR=${PROJECT_BINARY_DIR})
    set(start_in ${CMAKE_CURRENT_SOURCE_DIR})
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/__init__.py)
        cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME package)
        string(PREPEND tests ${package}.)
        list(APPEND variables PYTHONPATH=${PROJECT_SOURCE_DIR}/tests)
        set(start_in ${CMAKE_CURRENT_BINARY_DIR})
    endif()
    list(APPEND variables ${environment})
    add_test(NAME ${name} COMMAND Python3::Interpreter -B -m unittest -v ${tests}
             WORKING_DIRECTORY ${start_in})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${variables}" TIMEOUT 600 ${ARGN})
endfunction()

# Diverts the calls of these functions to the test's own: see wrap.h.
function(wrap_functions target scope)
    list(TRANSFORM ARGN PREPEND LINKER:--wrap=)
    target_link_options(${target} ${scope} ${ARGN})
endfunction()

add_subdirectory(lab)
add_subdirectory(allocator)
add_subdirectory(allocations)
add_subdirectory(unit)
add_subdirectory(sim)
add_subdirectory(sim_membership)
add_subdirectory(conformance)
add_subdirectory(datagrams)
add_subdirectory(bootstrap)
add_subdirectory(pprun)
add_subdirectory(devices)
add_subdirectory(rails)
add_subdirectory(new_provider)
add_subdirectory(failover)
add_subdirectory(observing)
add_subdirectory(programs)
add_subdirectory(packaging)
add_subdirectory(python)
add_subdirectory(docs)
add_subdirectory(layout)
add_subdirectory(dev)
add_subdirectory(fuzz)
