# The manual, checked against the code that it describes.
set(environment CC=${CMAKE_C_COMPILER})
foreach(name references programs tools)
    add_python_test(docs.${name} test_${name} LABELS release-only)
endforeach()
set_property(TEST docs.references docs.tools APPEND PROPERTY LABELS check)
