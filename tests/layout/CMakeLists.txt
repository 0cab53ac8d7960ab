add_python_test(layout test_layout LABELS release-only)
