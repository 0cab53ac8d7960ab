# Each test starts a job that runs one scenario, and checks its output and exit status.
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

add_executable(scenarios main.cpp membership.cpp traffic.cpp)
target_link_libraries(scenarios PRIVATE parcelport::hpx)
# Optimising HPX's templates would triple the time to build.
target_compile_options(scenarios PRIVATE -O0)
target_precompile_headers(scenarios PRIVATE scenario.h)

set(variables
    PYTHONPATH=${PROJECT_SOURCE_DIR}/../../tests
    BUILD_DIR=${PROJECT_BINARY_DIR}
    PPRUN=$<TARGET_FILE:parcelport::pprun>
    HPX_DIR=${HPX_DIR}
    parcelport_DIR=${parcelport_DIR})
foreach(topic hosts launching membership settings traffic)
    add_test(NAME ${topic} COMMAND Python3::Interpreter -B -m unittest -v test_${topic}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(${topic} PROPERTIES ENVIRONMENT "${variables}" TIMEOUT 900)
endforeach()
