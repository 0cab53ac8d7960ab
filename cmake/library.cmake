# The library, compiled once and linked three ways:
#   parcelport           shared; exports pp_* alone
#   parcelport_static    static; exports pp_* alone
#   parcelport_internal  static, with the ppi_* names too; for the tools and tests, never installed
# core/, providers/ and bootstrap/ add their sources to parcelport_objects.

# What the library links against. A folder that adds to it also appends to the global property
# PARCELPORT_PRIVATE_LIBS, which becomes Libs.private in parcelport.pc.
add_library(parcelport_dependencies INTERFACE)
target_link_libraries(parcelport_dependencies INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
set_property(GLOBAL PROPERTY PARCELPORT_PRIVATE_LIBS -pthread -ldl)

add_library(parcelport_objects OBJECT)
set_target_properties(parcelport_objects PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    C_VISIBILITY_PRESET hidden)
target_include_directories(parcelport_objects PRIVATE ${PROJECT_SOURCE_DIR} include)
target_compile_definitions(parcelport_objects PRIVATE PPI_VERSION="${PROJECT_VERSION}")
target_compile_options(parcelport_objects PRIVATE -fno-semantic-interposition)
target_link_libraries(parcelport_objects PRIVATE parcelport_dependencies)

add_library(parcelport SHARED $<TARGET_OBJECTS:parcelport_objects>)
set_target_properties(parcelport PROPERTIES
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}
    LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/parcelport.map)
target_link_options(parcelport PRIVATE
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/parcelport.map)
add_library(parcelport::parcelport ALIAS parcelport)

# An archive shows every global name, so link it into one object and make the hidden ones local.
set(prelinked ${PROJECT_BINARY_DIR}/parcelport.o)
add_custom_command(OUTPUT ${prelinked}
    COMMAND ${CMAKE_LINKER} -r -o ${prelinked} $<TARGET_OBJECTS:parcelport_objects>
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${prelinked}
    DEPENDS parcelport_objects $<TARGET_OBJECTS:parcelport_objects>
    COMMAND_EXPAND_LISTS VERBATIM)
add_library(parcelport_static STATIC ${prelinked})
set_target_properties(parcelport_static PROPERTIES OUTPUT_NAME parcelport LINKER_LANGUAGE C)

add_library(parcelport_internal STATIC $<TARGET_OBJECTS:parcelport_objects>)
target_include_directories(parcelport_internal PUBLIC ${PROJECT_SOURCE_DIR})

foreach(library parcelport parcelport_static parcelport_internal)
    target_include_directories(${library} PUBLIC ${PROJECT_SOURCE_DIR}/include)
    target_link_libraries(${library} PRIVATE parcelport_dependencies)
endforeach()
