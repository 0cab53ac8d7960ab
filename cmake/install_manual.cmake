# Installs the manual and every file that it links to, each at its place in the source tree. The
# links then hold as they are written. This script runs at installation, so it reads the pages as
# they are then. It takes the variables `manual_source` and `manual_destination`.

cmake_policy(VERSION 3.21)

# Sets `result` to the files and folders that a page links to, relative to the source tree.
function(find_link_targets page result)
    file(READ "${manual_source}/${page}" text)
    # A link is inline, a reference's definition, or HTML. A bracket would upset CMake's lists.
    string(REGEX REPLACE "\\]\\(|\\]: +|(href|src)=\"" "<link>" text "${text}")
    string(REGEX MATCHALL "<link>[A-Za-z0-9_./+-]+" links "${text}")
    list(TRANSFORM links REPLACE "^<link>" "")
    cmake_path(GET page PARENT_PATH folder)
    set(targets)
    foreach(link IN LISTS links)
        cmake_path(APPEND folder ${link} OUTPUT_VARIABLE target)
        cmake_path(NORMAL_PATH target)
        string(REGEX REPLACE "/$" "" target "${target}")
        if(target MATCHES "^[^/]" AND NOT target MATCHES "^[.][.]?(/|$)"
           AND EXISTS "${manual_source}/${target}")
            list(APPEND targets ${target})
        endif()
    endforeach()
    set(${result} ${targets} PARENT_SCOPE)
endfunction()

function(install_manual)
    set(pending README.md LICENSE docs examples)
    set(seen)
    while(pending)
        list(POP_FRONT pending path)
        if(path IN_LIST seen)
            continue()
        endif()
        list(APPEND seen ${path})
        set(more)
        if(IS_DIRECTORY "${manual_source}/${path}")
            file(GLOB_RECURSE more RELATIVE "${manual_source}" "${manual_source}/${path}/*")
            # These build files work only in the source tree.
            list(FILTER more EXCLUDE REGEX "/CMakeLists[.]txt$|/__pycache__/")
        else()
            cmake_path(GET path PARENT_PATH folder)
            file(INSTALL "${manual_source}/${path}" DESTINATION "${manual_destination}/${folder}")
            if(path MATCHES "[.]md$")
                find_link_targets(${path} more)
            endif()
        endif()
        list(APPEND pending ${more})
    endwhile()
    set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} PARENT_SCOPE)
endfunction()

install_manual()
