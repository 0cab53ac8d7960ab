# package.cmake leaves this component out: names such as `hello` are not ours to take in /usr/bin.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME examples)

foreach(example hello partitioned tasks updates wordcount)
    add_executable(${example} ${example}/${example}.c)
    target_link_libraries(${example} PRIVATE parcelport)
    install(TARGETS ${example})
endforeach()

add_executable(kvstore kvstore/client.c kvstore/main.c kvstore/server.c)
target_link_libraries(kvstore PRIVATE parcelport)
install(TARGETS kvstore)

add_subdirectory(futures)
add_subdirectory(mpi)
