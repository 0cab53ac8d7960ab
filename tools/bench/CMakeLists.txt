# What bench.py runs beside ppperf. None of it is installed.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
add_custom_target(benchmarks)
add_dependencies(benchmarks ppperf pprun)

function(add_benchmark name)
    add_executable(${name} ${name}.c workload.c)
    target_link_libraries(${name} PRIVATE ${ARGN})
    add_dependencies(benchmarks ${name})
endfunction()

pkg_check_modules(BENCH_FABRIC REQUIRED IMPORTED_TARGET libfabric)
pkg_check_modules(BENCH_MPI IMPORTED_TARGET ompi-c)

add_benchmark(bare_machine)
add_benchmark(bare_libfabric PkgConfig::BENCH_FABRIC)
add_benchmark(empty_progress parcelport)
add_benchmark(ring parcelport)
if(BENCH_MPI_FOUND)
    add_benchmark(open_mpi_ring PkgConfig::BENCH_MPI)
    add_benchmark(open_mpi PkgConfig::BENCH_MPI)
endif()
