# Run by cpack on the files that it is about to pack, to bring them in line with Debian's policy.

if(NOT CPACK_GENERATOR STREQUAL "DEB")
    return()
endif()

set(share ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/share)

file(RENAME ${share}/doc/parcelport/LICENSE ${share}/doc/parcelport/copyright)
# The manual links to the old name.
file(CREATE_LINK copyright ${share}/doc/parcelport/LICENSE SYMBOLIC)

file(GLOB man_pages ${share}/man/man*/*)
foreach(page IN LISTS man_pages)
    execute_process(COMMAND gzip --best --no-name ${page} COMMAND_ERROR_IS_FATAL ANY)
endforeach()

# Folders were made with the umask of whoever runs cpack.
execute_process(COMMAND chmod -R go=u,go-w ${CPACK_TEMPORARY_DIRECTORY} COMMAND_ERROR_IS_FATAL ANY)
