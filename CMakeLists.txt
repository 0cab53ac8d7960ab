cmake_minimum_required(VERSION 3.21)
project(parcelport VERSION 0.2.0 LANGUAGES C
        DESCRIPTION "A messaging runtime on libfabric: named actions and parcels")

# A project that includes this one shares its cache, so our entries there start with PARCELPORT_.
option(PARCELPORT_PMIX "Start under PMIx launchers, if PMIx's headers are found" ON)
option(PARCELPORT_PYTHON "Build the Python package, which the tests do if they can" OFF)
option(PARCELPORT_WERROR "Treat the compiler's warnings as errors" OFF)
set(PARCELPORT_SANITIZE "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/testing.cmake)

include(cmake/library.cmake)
add_subdirectory(base)
add_subdirectory(core)
add_subdirectory(system)
add_subdirectory(providers)
add_subdirectory(bootstrap)
add_subdirectory(assembly)
add_subdirectory(tools)
include(cmake/install.cmake)

if(PROJECT_IS_TOP_LEVEL)
    add_subdirectory(examples)
    include(cmake/man.cmake)
    include(cmake/package.cmake)
endif()
# Of the sanitizers, Python can load only those of gcc's asan preset.
if(PARCELPORT_PYTHON OR (BUILD_TESTING AND NOT PARCELPORT_SANITIZE MATCHES "thread|fuzzer"))
    add_subdirectory(bindings/python)
endif()
if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
endif()
