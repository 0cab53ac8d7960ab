add_unit_test(nodelist test_nodelist.c)
add_unit_test(net test_net.c)

add_executable(joiner joiner.c)
target_link_libraries(joiner PRIVATE parcelport_internal)
add_executable(greeter greeter.c)
target_link_libraries(greeter PRIVATE parcelport)
add_executable(mourner mourner.c)
target_link_libraries(mourner PRIVATE parcelport)

set(environment
    JOINER=$<TARGET_FILE:joiner>
    GREETER=$<TARGET_FILE:greeter>
    MOURNER=$<TARGET_FILE:mourner>
    PPRUN=$<TARGET_FILE:pprun>)
pkg_search_module(ANY_MPI QUIET IMPORTED_TARGET ompi-c mpich)
if(ANY_MPI_FOUND)
    add_executable(beside_mpi beside_mpi.c)
    target_link_libraries(beside_mpi PRIVATE parcelport PkgConfig::ANY_MPI)
    list(APPEND environment WITH_MPI=$<TARGET_FILE:with_mpi> BESIDE_MPI=$<TARGET_FILE:beside_mpi>)
endif()

foreach(topic joining strangers abort adopting losses exit)
    add_python_test(start_${topic} test_${topic})
endforeach()
# These mostly wait for other people's programs, or run the same code as the rest many times over.
foreach(topic networks launchers slurm)
    add_python_test(start_${topic} test_${topic} LABELS release-only)
endforeach()
add_python_test(start_outages test_outages.Outages LABELS release-only)
add_python_test(start_rare_outages test_outages.Rare LABELS soak)
add_python_test(start_disputes test_disputes.OnOneHost)
add_python_test(start_firewalls test_disputes.BehindFirewalls LABELS release-only)
add_python_test(start_splits test_splits.Splits LABELS release-only)
add_python_test(start_rare_splits test_splits.Rare LABELS soak)
add_python_test(start_sockets test_scale.Sockets LABELS release-only)
add_python_test(start_open_files test_scale.OpenFiles LABELS release-only)
add_python_test(start_scale test_scale.WholeJobs LABELS soak RUN_SERIAL ON)
