add_library(simulator STATIC fiber.c link.c rank.c traffic.c world.c)
target_link_libraries(simulator PUBLIC parcelport_internal)

add_unit_test(sim_timelines test_timelines.c)
target_link_libraries(test_sim_timelines PRIVATE simulator)

add_executable(test_sim_seeds test_seeds.c collectives.c workload.c)
target_link_libraries(test_sim_seeds PRIVATE simulator PkgConfig::CMOCKA)

add_executable(test_sim_regions test_regions.c)
target_link_libraries(test_sim_regions PRIVATE simulator PkgConfig::CMOCKA)

if(PARCELPORT_SANITIZE)
    add_test(NAME sim.regions COMMAND test_sim_regions 1 40)
    add_test(NAME sim.seeds COMMAND test_sim_seeds 1 100)
else()
    add_test(NAME sim.regions COMMAND test_sim_regions 1 400)
    add_test(NAME sim.seeds COMMAND test_sim_seeds 1 1000)
    add_test(NAME sim.many_seeds COMMAND test_sim_seeds 1001 6000)
    set_tests_properties(sim.many_seeds PROPERTIES LABELS soak TIMEOUT 3000)
endif()
set_tests_properties(sim.seeds sim.regions PROPERTIES TIMEOUT 600)
