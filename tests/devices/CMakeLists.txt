find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

add_custom_command(OUTPUT paired.xml shared.xml clustered.xml
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/topology.py .
    DEPENDS topology.py)
add_custom_target(topologies DEPENDS paired.xml)

add_unit_test(choice test_choice.c)
add_dependencies(test_choice topologies)
target_compile_definitions(test_choice PRIVATE TOPOLOGIES="${CMAKE_CURRENT_BINARY_DIR}")
