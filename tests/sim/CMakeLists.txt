set(world fiber.c heap.c link.c rank.c traffic.c world.c)
add_library(simulator STATIC ${world} mishaps.c seeds.c)
target_link_libraries(simulator PUBLIC allocator parcelport_internal PkgConfig::CMOCKA)

add_unit_test(sim_timelines test_timelines.c)
target_link_libraries(test_sim_timelines PRIVATE simulator)

add_library(sim_seeds OBJECT test_seeds.c collectives.c labels.c ledger.c parcels.c)
add_library(sim_regions OBJECT test_regions.c)
add_library(sim_floods OBJECT test_floods.c)
add_library(sim_absence OBJECT test_absence.c)
foreach(workload absence seeds regions floods)
    target_link_libraries(sim_${workload} PUBLIC simulator)
    add_executable(test_sim_${workload})
    target_link_libraries(test_sim_${workload} PRIVATE sim_${workload})
endforeach()

add_executable(test_sim_scale test_scale.c footprint.c ${world})
target_compile_definitions(test_sim_scale PRIVATE SIM_AT_SCALE)
target_link_libraries(test_sim_scale PRIVATE allocator parcelport_internal PkgConfig::CMOCKA)

# Counts of seeds: under a sanitizer, in CI, and more in soak.
function(add_seeds workload sanitized usual more)
    # With one thread, ThreadSanitizer has little to find here, and is slow about it.
    if(PARCELPORT_SANITIZE MATCHES thread)
        set(sanitized 2)
    endif()
    if(PARCELPORT_SANITIZE)
        add_test(NAME sim.${workload} COMMAND test_sim_${workload} 1 ${sanitized})
    else()
        add_test(NAME sim.${workload} COMMAND test_sim_${workload} 1 ${usual})
        add_test(NAME sim.${workload}.more COMMAND test_sim_${workload} 10001 ${more})
        set_tests_properties(sim.${workload}.more PROPERTIES LABELS soak TIMEOUT 3000)
    endif()
    set_tests_properties(sim.${workload} PROPERTIES TIMEOUT 900)
endfunction()

add_seeds(seeds 60 2000 4000)
add_seeds(regions 30 500 3000)
add_seeds(floods 5 100 500)
add_seeds(absence 20 500 3000)

add_test(NAME sim.scale COMMAND test_sim_scale)
set_tests_properties(sim.scale PROPERTIES LABELS release-only TIMEOUT 900)

if(NOT PARCELPORT_SANITIZE)
    include(mutations.cmake)
endif()
