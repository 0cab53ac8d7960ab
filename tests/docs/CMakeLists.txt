# The manual, checked against the code that it describes.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

foreach(name references programs tools)
    add_test(NAME docs.${name}
             COMMAND Python3::Interpreter -B -m unittest -v test_${name}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(docs.${name} PROPERTIES
        ENVIRONMENT "BUILD_DIR=${PROJECT_BINARY_DIR};CC=${CMAKE_C_COMPILER}"
        LABELS release-only
        TIMEOUT 300)
endforeach()
