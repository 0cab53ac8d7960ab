add_executable(test_allocations main.c rank.c watch.c)
target_link_libraries(test_allocations PRIVATE parcelport_internal allocator)
wrap_functions(test_allocations PRIVATE mmap munmap ppi_pool_take ppi_pool_take_within)

foreach(job self shm tcp adopted)
    add_test(NAME allocations.${job} COMMAND test_allocations ${job})
    set_tests_properties(allocations.${job} PROPERTIES TIMEOUT 900)
endforeach()
# The test finds leaks by itself. AddressSanitizer adds the use of what a failure has freed.
if(PARCELPORT_SANITIZE MATCHES thread)
    set_tests_properties(allocations.self allocations.shm allocations.tcp allocations.adopted
                         PROPERTIES LABELS release-only)
elseif(PARCELPORT_SANITIZE)
    set_tests_properties(allocations.tcp allocations.adopted PROPERTIES LABELS soak)
endif()
