# The parcelport for HPX. It is a project of its own, which needs parcelport and HPX installed.
cmake_minimum_required(VERSION 3.21)
project(parcelport_hpx VERSION 0.2.0 LANGUAGES C CXX DESCRIPTION "A parcelport for HPX")

option(BUILD_TESTING "Build the tests and the benchmark" OFF)
if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

if(NOT TARGET parcelport::parcelport)
    find_package(parcelport REQUIRED)
endif()
find_package(Threads REQUIRED)
find_package(HPX 1.11 REQUIRED)
if(NOT HPX_WITH_NETWORKING)
    message(FATAL_ERROR "The HPX in ${HPX_DIR} has no networking. Build HPX with "
                        "-DHPX_WITH_NETWORKING=ON.")
endif()

add_library(parcelport_hpx SHARED
    src/adapter.cpp
    src/binding.cpp
    src/codec.cpp
    src/directory.cpp
    src/factory.cpp
    src/inbox.cpp
    src/network.cpp
    src/outbox.cpp
    src/watcher.cpp)
add_library(parcelport::hpx ALIAS parcelport_hpx)
target_compile_features(parcelport_hpx PRIVATE cxx_std_17)
target_link_libraries(parcelport_hpx PUBLIC HPX::hpx PRIVATE parcelport::parcelport Threads::Threads)
# A program uses no symbol of this library, so a linker that defaults to --as-needed would drop it.
target_link_options(parcelport_hpx INTERFACE
    "LINKER:--push-state,--no-as-needed,$<TARGET_FILE:parcelport::hpx>,--pop-state")
set_target_properties(parcelport_hpx PROPERTIES
    EXPORT_NAME hpx
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}
    INSTALL_RPATH $ORIGIN
    INSTALL_RPATH_USE_LINK_PATH ON)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/parcelport_hpx)
set(version_file ${PROJECT_BINARY_DIR}/parcelport_hpx-config-version.cmake)
write_basic_package_version_file(${version_file} COMPATIBILITY SameMajorVersion)
install(TARGETS parcelport_hpx EXPORT parcelport_hpx)
install(EXPORT parcelport_hpx NAMESPACE parcelport:: FILE parcelport_hpx-targets.cmake
        DESTINATION ${config_folder})
install(FILES cmake/parcelport_hpx-config.cmake ${version_file} DESTINATION ${config_folder})

if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
    add_subdirectory(bench)
endif()
