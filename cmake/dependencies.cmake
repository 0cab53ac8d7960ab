# Finds what the library and the tools are built against.

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# These two are linked: libcrypto into the library, and hwloc into pprun.
pkg_check_modules(PARCELPORT_CRYPTO REQUIRED IMPORTED_TARGET GLOBAL libcrypto)
pkg_check_modules(PARCELPORT_HWLOC REQUIRED IMPORTED_TARGET hwloc>=2.1)

# The library takes only the headers of these, and loads each when a job needs it (system/loader.h).
# No tool can see that, so package.cmake names their packages.
pkg_check_modules(PARCELPORT_FABRIC REQUIRED libfabric>=1.17)
pkg_check_modules(PARCELPORT_DEVICES REQUIRED libibverbs libmlx5 librdmacm numa)
set(loaded_headers ${PARCELPORT_FABRIC_INCLUDE_DIRS} ${PARCELPORT_DEVICES_INCLUDE_DIRS}
                   ${PARCELPORT_HWLOC_INCLUDE_DIRS})

set(with_pmix OFF)
if(PARCELPORT_PMIX)
    pkg_check_modules(PARCELPORT_LIBPMIX pmix>=3)
    if(PARCELPORT_LIBPMIX_FOUND)
        set(with_pmix ON)
        list(APPEND loaded_headers ${PARCELPORT_LIBPMIX_INCLUDE_DIRS})
    endif()
endif()

# What the library links against: as a target here, and as flags once it is installed.
add_library(parcelport_dependencies INTERFACE)
target_link_libraries(parcelport_dependencies INTERFACE
    PkgConfig::PARCELPORT_CRYPTO ${CMAKE_DL_LIBS} Threads::Threads)
set(dependency_flags ${PARCELPORT_CRYPTO_LDFLAGS} -ldl -pthread)
