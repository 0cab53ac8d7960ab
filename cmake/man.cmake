# Makes each tool's man page from its page of the manual, and installs it.

find_program(PARCELPORT_AWK NAMES awk mawk gawk)
if(NOT PARCELPORT_AWK)
    message(STATUS "parcelport: there is no awk, so the man pages are left out")
    return()
endif()

function(add_man_pages)
    # This obeys SOURCE_DATE_EPOCH, so a package can be reproduced.
    string(TIMESTAMP date %Y-%m-%d UTC)
    list(JOIN ARGN " " tools)
    set(script ${PROJECT_SOURCE_DIR}/cmake/man.awk)
    set(folder ${PROJECT_BINARY_DIR}/share/man/man1)
    file(MAKE_DIRECTORY ${folder})
    set(pages)
    foreach(tool IN LISTS ARGN)
        file(GLOB_RECURSE source CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/${tool}.md)
        if(NOT source)
            message(FATAL_ERROR "parcelport: no folder of docs/ has ${tool}.md, for the man page")
        endif()
        add_custom_command(OUTPUT ${folder}/${tool}.1
            COMMAND ${PARCELPORT_AWK} -v version=${PROJECT_VERSION} -v date=${date} -v tools=${tools}
                    -v docs=${CMAKE_INSTALL_DOCDIR}/docs -f ${script} ${source} > ${folder}/${tool}.1
            DEPENDS ${script} ${source}
            VERBATIM)
        list(APPEND pages ${folder}/${tool}.1)
    endforeach()
    add_custom_target(parcelport_man_pages ALL DEPENDS ${pages})
    install(FILES ${pages} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endfunction()

add_man_pages(pprun ppperf ppinfo)
