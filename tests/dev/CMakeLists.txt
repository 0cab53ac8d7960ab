add_python_test(dev test_dev LABELS release-only)
