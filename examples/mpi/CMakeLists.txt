# Not find_package(MPI), which stops the whole build where mpicc is installed without its headers.
pkg_search_module(ANY_MPI QUIET IMPORTED_TARGET ompi-c mpich)
if(ANY_MPI_FOUND)
    add_executable(with_mpi with_mpi.c)
    target_link_libraries(with_mpi PRIVATE parcelport PkgConfig::ANY_MPI)
endif()
