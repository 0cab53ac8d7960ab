# The library, compiled once and linked three ways:
#   parcelport           shared; exports pp_* alone
#   parcelport_static    static; exports pp_* alone
#   parcelport_internal  static, with the ppi_* names too; for the tools and tests, never installed
# The folders of the library add their sources to parcelport_objects.

add_library(parcelport_objects OBJECT)
set_target_properties(parcelport_objects PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    C_VISIBILITY_PRESET hidden)
target_include_directories(parcelport_objects PRIVATE ${PROJECT_SOURCE_DIR} include)
target_include_directories(parcelport_objects SYSTEM PRIVATE ${loaded_headers})
target_compile_definitions(parcelport_objects PRIVATE PPI_VERSION="${PROJECT_VERSION}")
# A small parcel costs a few dozen instructions. So it shows when a call takes a detour, when a
# function lies across a cache line, or when fields that were just stored are loaded as one vector.
target_compile_options(parcelport_objects PRIVATE
    -fno-semantic-interposition -fno-plt -falign-functions=64 -fno-tree-slp-vectorize)
target_link_libraries(parcelport_objects PRIVATE parcelport_dependencies)

add_library(parcelport SHARED $<TARGET_OBJECTS:parcelport_objects>)
set_target_properties(parcelport PROPERTIES
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}
    LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/parcelport.map)
target_link_options(parcelport PRIVATE
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/parcelport.map)
target_link_libraries(parcelport PRIVATE parcelport_dependencies)

# An archive shows every global name, so link it into one object and make the hidden ones local.
# That takes machine code. Under -flto gcc can make it in this link, and other compilers cannot.
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    set(partial_link ${CMAKE_C_COMPILER} -r -nostdlib -flinker-output=nolto-rel)
else()
    set(partial_link ${CMAKE_LINKER} -r)
    target_compile_options(parcelport_objects PRIVATE -fno-lto)
endif()
set(prelinked ${PROJECT_BINARY_DIR}/parcelport.o)
add_custom_command(OUTPUT ${prelinked}
    COMMAND ${partial_link} -o ${prelinked} $<TARGET_OBJECTS:parcelport_objects>
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${prelinked}
    DEPENDS parcelport_objects $<TARGET_OBJECTS:parcelport_objects>
    COMMAND_EXPAND_LISTS VERBATIM)
add_library(parcelport_static STATIC ${prelinked})
set_target_properties(parcelport_static PROPERTIES OUTPUT_NAME parcelport LINKER_LANGUAGE C)
target_link_libraries(parcelport_static INTERFACE
    $<BUILD_INTERFACE:$<LINK_ONLY:parcelport_dependencies>>
    "$<INSTALL_INTERFACE:${dependency_flags}>")

foreach(library parcelport parcelport_static)
    target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    add_library(parcelport::${library} ALIAS ${library})
endforeach()

add_library(parcelport_internal STATIC $<TARGET_OBJECTS:parcelport_objects>)
target_include_directories(parcelport_internal PUBLIC ${PROJECT_SOURCE_DIR} include)
target_link_libraries(parcelport_internal PRIVATE parcelport_dependencies)
