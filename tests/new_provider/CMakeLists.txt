# A provider needs only its own folder and a line in the list. This program is the library with one
# such provider added: the two tables are compiled again from a longer list, and nothing else is.
add_executable(test_new_provider
    main.c added.c
    ${PROJECT_SOURCE_DIR}/base/settings/provider_list.c ${PROJECT_SOURCE_DIR}/providers/list.c)
compile_provider_list(test_new_provider added)
target_link_libraries(test_new_provider PRIVATE parcelport_internal)
add_test(NAME new_provider COMMAND pprun -n 2 $<TARGET_FILE:test_new_provider>)
set_tests_properties(new_provider PROPERTIES TIMEOUT 120 LABELS check)
