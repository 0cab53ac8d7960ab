# The Python package. It is laid out in python/ of the build tree as pip would install it, so the
# tests import it from there, and build_backend.py makes the wheel of that folder.

find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
# The extension keeps to the stable ABI of Python 3.11, and so needs only the headers.
execute_process(
    COMMAND ${Python3_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_path('include'), end='')"
    OUTPUT_VARIABLE python_headers COMMAND_ERROR_IS_FATAL ANY)
if(NOT EXISTS ${python_headers}/Python.h)
    if(PARCELPORT_PYTHON)
        message(FATAL_ERROR "${python_headers} has no Python.h; on Debian, install python3-dev")
    endif()
    message(STATUS "parcelport: Python's headers are missing, so its package is left out")
    return()
endif()

set(site ${PROJECT_BINARY_DIR}/python)

add_library(python_extension MODULE
    extension/action.c
    extension/binding.c
    extension/blocking.c
    extension/buffers.c
    extension/future.c
    extension/gil.c
    extension/group.c
    extension/life_cycle.c
    extension/listener.c
    extension/module.c
    extension/parcel.c
    extension/payload.c
    extension/peers.c
    extension/port.c
    extension/progress.c
    extension/receive.c
    extension/region.c)
set_target_properties(python_extension PROPERTIES
    PREFIX "" OUTPUT_NAME _core SUFFIX .abi3.so
    LIBRARY_OUTPUT_DIRECTORY ${site}/parcelport
    C_VISIBILITY_PRESET hidden)
target_include_directories(python_extension SYSTEM PRIVATE ${python_headers})
# Python's tables of slots hold functions as `void *`, which ISO C does not allow.
target_compile_options(python_extension PRIVATE -Wno-pedantic -fno-plt)
# The extension has its own copy of the library, and exports none of that copy's names.
target_link_libraries(python_extension PRIVATE parcelport::parcelport_static)
target_link_options(python_extension PRIVATE LINKER:--exclude-libs,ALL)

file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     parcelport/*.py parcelport/*.pyi parcelport/py.typed)
foreach(module ${modules} parcelport_torch_hook.py)
    add_custom_command(OUTPUT ${site}/${module}
        COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${site}/${module}
        DEPENDS ${module} COMMENT "")
    list(APPEND copies ${site}/${module})
endforeach()

set(info ${site}/parcelport-${PROJECT_VERSION}.dist-info)
file(GLOB outdated ${site}/*.dist-info)
list(REMOVE_ITEM outdated ${info})
if(outdated)
    file(REMOVE_RECURSE ${outdated})
endif()
configure_file(METADATA.in ${info}/METADATA @ONLY)
configure_file(entry_points.txt ${info}/entry_points.txt COPYONLY)
configure_file(${PROJECT_SOURCE_DIR}/LICENSE ${info}/LICENSE COPYONLY)

add_custom_target(python_package ALL DEPENDS ${copies})
add_dependencies(python_package python_extension pprun)
