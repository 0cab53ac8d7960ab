add_library(sim_membership OBJECT network.c test_seeds.c world.c)
target_link_libraries(sim_membership PUBLIC parcelport_internal)
add_executable(test_sim_membership)
target_link_libraries(test_sim_membership PRIVATE sim_membership)

add_test(NAME sim.membership.few COMMAND test_sim_membership 1 40)
set_tests_properties(sim.membership.few PROPERTIES LABELS check TIMEOUT 300)
if(PARCELPORT_SANITIZE)
    return()
endif()
add_test(NAME sim.membership COMMAND test_sim_membership 41 600)
set_tests_properties(sim.membership PROPERTIES TIMEOUT 900)
add_test(NAME sim.membership.more COMMAND test_sim_membership 1001 10000)
set_tests_properties(sim.membership.more PROPERTIES LABELS soak TIMEOUT 3000)

# Planted bugs, in the manner of tests/sim/mutations.cmake, which defines add_mutation.
set(folder ../bootstrap/membership)

add_mutation(barrier_not_restarted_after_a_loss membership ${folder}/shutdown.c
    "parent->session.closed_sent_epoch != epoch"
    "parent->session.closed_sent_epoch == 0")

add_mutation(barrier_ignores_a_child membership ${folder}/shutdown.c
    "size_t i = 0; i < edges.child_count"
    "size_t i = 1; i < edges.child_count")

add_mutation(claims_believed_across_a_partition membership ${folder}/partition.c
    "!is_trusted && is_contradicted(detector, sender)"
    "is_contradicted(detector, sender) && false")

add_mutation(losses_not_sent_again_after_a_reset membership ${folder}/neighbours.c
    "(struct ppi_lifeline_session){0}"
    "(struct ppi_lifeline_session){.losses_sent = neighbour->session.losses_sent}")

add_mutation(isolated_host_blames_the_others membership ${folder}/outage.c
    "detector->config.rank, PPI_LOSS_WE_ARE_ISOLATED"
    "detector->config.rank, PPI_LOSS_EXITED")
