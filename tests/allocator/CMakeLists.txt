add_library(allocator STATIC allocator.c)
target_include_directories(allocator PUBLIC ${PROJECT_SOURCE_DIR})
wrap_functions(allocator INTERFACE malloc calloc aligned_alloc posix_memalign realloc reallocarray
               strdup tsearch free)
