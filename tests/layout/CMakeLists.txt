add_python_test(layout test_layout LABELS release-only)
set_property(TEST layout APPEND PROPERTY LABELS check)
