# The Debian package, which `cpack` makes in the build folder.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The parcelport maintainers" CACHE STRING "The package's Maintainer")
set(CPACK_PACKAGE_DESCRIPTION "The shared and static libraries, their headers, the manual,
the examples, and the tools pprun, ppperf and ppinfo.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/package_policy.cmake)

# dpkg-shlibdeps adds the libraries that are linked. These are loaded at run time.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "libfabric1 (>= 1.17), libibverbs1, ibverbs-providers, librdmacm1, libnuma1")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libssl-dev, openssh-client")
if(with_pmix)
    # Only a PMIx launcher needs it, and that brings its own.
    string(APPEND CPACK_DEBIAN_PACKAGE_SUGGESTS ", libpmix2")
endif()

# A package that links against the library comes to depend on a name with the soname's number, so
# that apt will not replace it with one that it cannot load.
set(soname_package libparcelport${PROJECT_VERSION_MAJOR})
set(CPACK_DEBIAN_PACKAGE_PROVIDES
    "${soname_package} (= ${PROJECT_VERSION}), libparcelport-dev (= ${PROJECT_VERSION})")
set(control ${PROJECT_BINARY_DIR}/debian)
file(WRITE ${control}/shlibs
     "libparcelport ${PROJECT_VERSION_MAJOR} ${soname_package} (>= ${PROJECT_VERSION})\n")
file(WRITE ${control}/triggers "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${control}/shlibs ${control}/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_IGNORE_FILES "^${PROJECT_SOURCE_DIR}/(build|[.]git)")

include(CPack)
