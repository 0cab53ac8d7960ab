include(${PROJECT_SOURCE_DIR}/cmake/providers.cmake)

add_subdirectory(common)
add_subdirectory(selection)
add_subdirectory(ofi/common)

# The list of providers, in order of preference. A new provider needs one line here, and a folder
# whose CMakeLists.txt calls add_provider().
add_subdirectory(self)
add_subdirectory(shm)
add_subdirectory(ofi/verbs)
add_subdirectory(ofi/rdm)
add_subdirectory(ofi/tcp)

target_sources(parcelport_objects PRIVATE list.c)
compile_provider_list(parcelport_objects)
