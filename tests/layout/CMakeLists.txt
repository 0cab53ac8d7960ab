find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

add_test(NAME layout
         COMMAND Python3::Interpreter -B -m unittest -v test_layout
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(layout PROPERTIES LABELS release-only TIMEOUT 60)
