# Installs the libraries, the headers and the pkg-config file. Each tool installs itself.

install(TARGETS parcelport parcelport_static)
install(DIRECTORY include/ TYPE INCLUDE)

# Relative to the .pc file, so that it is right for any --prefix and after a move.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
get_property(private_libs GLOBAL PROPERTY PARCELPORT_PRIVATE_LIBS)
list(JOIN private_libs " " private_libs)
configure_file(cmake/parcelport.pc.in parcelport.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/parcelport.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
