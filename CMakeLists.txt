cmake_minimum_required(VERSION 3.21)
project(parcelport VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "A messaging runtime on libfabric: named actions and parcels")

option(BUILD_TESTING "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(PARCELPORT_WERROR "Treat the compiler's warnings as errors" OFF)
set(PARCELPORT_SANITIZE "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")

include(GNUInstallDirs)
include(cmake/compiler.cmake)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

include(cmake/library.cmake)
add_subdirectory(core)
add_subdirectory(system)
add_subdirectory(providers)
add_subdirectory(bootstrap)
add_subdirectory(assembly)
include(cmake/install.cmake)

add_subdirectory(tools)
add_subdirectory(examples)
if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
endif()
