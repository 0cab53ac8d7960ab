foreach(example hello partitioned tasks wordcount)
    add_executable(${example} ${example}/${example}.c)
    target_link_libraries(${example} PRIVATE parcelport)
    install(TARGETS ${example})
endforeach()

add_subdirectory(mpi)
