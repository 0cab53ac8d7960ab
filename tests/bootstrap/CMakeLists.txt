add_unit_test(nodelist test_nodelist.c)
add_unit_test(lost_ranks test_lost_ranks.c)
add_unit_test(net test_net.c)

add_executable(joiner joiner.c)
target_link_libraries(joiner PRIVATE parcelport_internal)
foreach(program closed_stdio loss_reporter read_everything send_to_all)
    add_executable(${program} ${program}.c)
    target_link_libraries(${program} PRIVATE parcelport)
endforeach()
add_executable(plugin_host plugin_host.c)
target_include_directories(plugin_host PRIVATE
    $<TARGET_PROPERTY:parcelport,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(plugin_host PRIVATE ${CMAKE_DL_LIBS})
add_library(wall_clock_step MODULE wall_clock_step.c)

set(environment
    JOINER=$<TARGET_FILE:joiner>
    SEND_TO_ALL=$<TARGET_FILE:send_to_all>
    LOSS_REPORTER=$<TARGET_FILE:loss_reporter>
    CLOSED_STDIO=$<TARGET_FILE:closed_stdio>
    READ_EVERYTHING=$<TARGET_FILE:read_everything>
    PLUGIN_HOST=$<TARGET_FILE:plugin_host>
    LIBRARY=$<TARGET_FILE:parcelport>
    WALL_CLOCK_STEP=$<TARGET_FILE:wall_clock_step>
    PPRUN=$<TARGET_FILE:pprun>)
pkg_search_module(ANY_MPI QUIET IMPORTED_TARGET ompi-c mpich)
if(ANY_MPI_FOUND)
    add_executable(beside_mpi beside_mpi.c)
    target_link_libraries(beside_mpi PRIVATE parcelport PkgConfig::ANY_MPI)
    list(APPEND environment WITH_MPI=$<TARGET_FILE:with_mpi> BESIDE_MPI=$<TARGET_FILE:beside_mpi>)
endif()

foreach(topic joining authentication abort adopting losses exit rank_only)
    add_python_test(start_${topic} test_${topic})
endforeach()
# These mostly wait for other people's programs, or run the same code as the rest many times over.
foreach(topic networks launchers slurm)
    add_python_test(start_${topic} test_${topic} LABELS release-only)
endforeach()
add_python_test(process_stdio test_process.ClosedStdio)
add_python_test(process_unloading test_process.Unloading LABELS release-only)
add_python_test(process_memcheck test_process.Memcheck LABELS release-only)
add_python_test(start_outages test_outages.Outages LABELS release-only)
add_python_test(start_rare_outages test_outages.Rare LABELS soak)
add_python_test(start_disputes test_disputes.OnOneHost)
add_python_test(start_firewalls test_disputes.BehindFirewalls LABELS release-only)
add_python_test(start_partitions test_partitions.Partitions LABELS release-only)
add_python_test(start_rare_partitions test_partitions.Rare LABELS soak)
add_python_test(start_sockets test_scale.Sockets LABELS release-only)
add_python_test(start_open_files test_scale.OpenFiles LABELS release-only)
add_python_test(start_scale test_scale.WholeJobs LABELS soak RUN_SERIAL ON)

leave_to_soak(THREAD "start_(abort|joining|authentication)")
