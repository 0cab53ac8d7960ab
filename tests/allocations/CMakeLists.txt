add_library(failing_allocations OBJECT failing.c)
target_link_libraries(failing_allocations PUBLIC parcelport_internal)
wrap_functions(failing_allocations INTERFACE malloc calloc aligned_alloc posix_memalign reallocarray
               strdup free mmap munmap ppi_pool_take ppi_pool_take_within)
