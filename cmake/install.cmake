# Installs the libraries, the headers, the manual, and the files by which pkg-config and CMake find
# them. Each tool installs itself. No file names the prefix, so an installation can be moved.

include(CMakePackageConfigHelpers)

install(TARGETS parcelport parcelport_static EXPORT parcelport
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN dependency_flags " " pc_private_libs)
configure_file(cmake/parcelport.pc.in parcelport.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/parcelport.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/parcelport)
set(version_file ${PROJECT_BINARY_DIR}/parcelport-config-version.cmake)
# The major version is the soname's.
write_basic_package_version_file(${version_file} COMPATIBILITY SameMajorVersion)
install(EXPORT parcelport NAMESPACE parcelport:: FILE parcelport-targets.cmake
        DESTINATION ${config_folder})
install(FILES cmake/parcelport-config.cmake ${version_file} DESTINATION ${config_folder})

if(PROJECT_IS_TOP_LEVEL)
    # The prefix is known only at installation.
    install(CODE "set(manual_source [[${PROJECT_SOURCE_DIR}]])
                  set(manual_destination [[${CMAKE_INSTALL_DOCDIR}]])
                  if(NOT IS_ABSOLUTE \"\${manual_destination}\")
                      string(PREPEND manual_destination \"\${CMAKE_INSTALL_PREFIX}/\")
                  endif()")
    install(SCRIPT cmake/install_manual.cmake)
endif()
