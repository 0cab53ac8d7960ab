find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

add_test(NAME lab COMMAND Python3::Interpreter -B -m unittest -v lab.test_lab)
set_tests_properties(lab PROPERTIES
    ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests
    LABELS release-only
    TIMEOUT 300)
