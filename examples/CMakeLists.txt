# The examples stay out of the installed bin/, where `hello` would hide a user's own program.
set(examples_folder ${CMAKE_INSTALL_LIBEXECDIR}/parcelport)
file(RELATIVE_PATH examples_to_lib ${CMAKE_INSTALL_FULL_LIBEXECDIR}/parcelport
     ${CMAKE_INSTALL_FULL_LIBDIR})
set(CMAKE_INSTALL_RPATH "$ORIGIN/${examples_to_lib}")

foreach(example hello partitioned tasks updates wordcount)
    add_executable(${example} ${example}/${example}.c)
    target_link_libraries(${example} PRIVATE parcelport)
    install(TARGETS ${example} DESTINATION ${examples_folder})
endforeach()

add_executable(kvstore kvstore/bench.c kvstore/client.c kvstore/main.c kvstore/server.c)
target_link_libraries(kvstore PRIVATE parcelport)
install(TARGETS kvstore DESTINATION ${examples_folder})

add_executable(sgd sgd/main.c sgd/membership.c sgd/model.c sgd/step.c)
target_link_libraries(sgd PRIVATE parcelport m)
install(TARGETS sgd DESTINATION ${examples_folder})

add_subdirectory(futures)
add_subdirectory(mpi)
