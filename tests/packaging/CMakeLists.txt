# The library as other projects get it, each used from outside the checkout.
set(environment
    PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/programs:${PROJECT_SOURCE_DIR}/tests/docs
    CC=${CMAKE_C_COMPILER}
    CMAKE=${CMAKE_COMMAND}
    CPACK=${CMAKE_CPACK_COMMAND})

foreach(name abi deb fetch_content find_package headers installation manual)
    add_python_test(packaging.${name} test_${name} LABELS release-only)
endforeach()
leave_to_soak(ALWAYS "packaging.fetch_content")
