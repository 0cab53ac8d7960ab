# Nothing else needs a C++ compiler.
include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
    enable_language(CXX)
    add_executable(futures futures.cpp)
    set_target_properties(futures PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
    target_link_libraries(futures PRIVATE parcelport Threads::Threads)
    install(TARGETS futures DESTINATION ${examples_folder})
else()
    unset(CMAKE_CXX_COMPILER CACHE) # Look again next time, in case one has been installed.
endif()
