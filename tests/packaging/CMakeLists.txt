# The library as other projects get it, each used from outside the checkout.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

set(environment
    PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/programs
    BUILD_DIR=${PROJECT_BINARY_DIR}
    CC=${CMAKE_C_COMPILER}
    CMAKE=${CMAKE_COMMAND}
    CPACK=${CMAKE_CPACK_COMMAND})

foreach(name abi deb fetch_content find_package headers installation)
    add_test(NAME packaging.${name}
             COMMAND Python3::Interpreter -B -m unittest -v test_${name}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(packaging.${name} PROPERTIES
        ENVIRONMENT "${environment}" LABELS release-only TIMEOUT 600)
endforeach()
