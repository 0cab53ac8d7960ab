# Shows that the simulator finds bugs. Each test breaks one rule in a copy of a file of the core,
# which the linker then prefers to the library's, and passes only if a seed catches it.

function(add_mutation name workload source right wrong)
    set(original ${PROJECT_SOURCE_DIR}/core/${source})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${original})
    file(READ ${original} text)
    string(FIND "${text}" "${right}" first)
    string(FIND "${text}" "${right}" last REVERSE)
    if(first EQUAL -1 OR NOT first EQUAL last)
        set(complaint "core/${source} no longer has the code that '${name}' breaks, exactly once")
        message(WARNING "${complaint}")
        add_test(NAME sim.finds.${name} COMMAND ${CMAKE_COMMAND} -E echo "${complaint}")
    else()
        string(REPLACE "${right}" "${wrong}" text "${text}")
        file(CONFIGURE OUTPUT ${name}.c CONTENT "${text}" @ONLY)
        add_executable(mutant_${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
        target_link_libraries(mutant_${name} PRIVATE sim_${workload})
        add_test(NAME sim.finds.${name} COMMAND mutant_${name} 1 20000)
    endif()
    set_tests_properties(sim.finds.${name} PROPERTIES
        PASS_REGULAR_EXPRESSION "seed [0-9]+: " TIMEOUT 900)
endfunction()

add_mutation(duplicates_handled seeds engine/receive.c
    "        return admission == PPI_DUPLICATE;"
    "if (kind != PPI_FRAME_PARCELS) return true;")

add_mutation(credits_never_returned seeds parcels/receive/inbox.c
    "ppi_hold_credits(arrival, 0);"
    "")

add_mutation(credits_returned_early floods parcels/receive/inbox.c
    "ppi_hold_credits(arrival, ppi_cost(size));"
    "")

add_mutation(quiescence_after_one_count seeds engine/quiesce.c
    "wave.totals[SENT] == earlier && wave.totals[HANDLED] == earlier"
    "(void)earlier, wave.totals[SENT] == wave.totals[HANDLED]")

add_mutation(survivors_leave_after_one_count seeds engine/survivors.c
    "tree->round > 0 && count.sent == earlier->received &&\n        count.received == earlier->received"
    "count.sent == count.received")
set_tests_properties(sim.finds.survivors_leave_after_one_count PROPERTIES LABELS soak)

add_mutation(zero_copy_closed_without_a_copy seeds link/zero_copy.c
    "zero_copy->bytes,"
    "frame->bytes,")

add_mutation(flush_without_acknowledgements absence engine/flush.c
    "    await_acks(port, interrupt);"
    "    (void)await_acks;")

add_mutation(calls_never_throttled call_floods link/throttle.c
    "ppi_peer_is_active(peer)"
    "false")

add_mutation(bypass_never_opened call_floods parcels/receive/inbox.c
    "is_open = is_window_blocked(peer)"
    "is_open = is_window_blocked(peer) && false")

add_mutation(small_parcels_take_a_frame_each floods parcels/receive/inbox.c
    "arrival && arrival->action ? size : "
    "")

add_mutation(early_ack_taken_as_delivery regions memory/rma.c
    "part->route->rail->caps.acks_early &&"
    "false &&")

add_mutation(disconnect_without_delivery services engine/connected_peers.c
    "!is_delivered && ppi_now(lane) < part->connection->deadline"
    "false")

add_mutation(parcels_before_the_connect_handler services engine/peer_life_cycle.c
    "!connection->is_announced"
    "false")

add_mutation(shrink_without_a_quorum groups collectives/consensus.c
    "2 * count + is_in(consensus, set, 0) > consensus->size"
    "2 * count >= consensus->size")

add_mutation(shrink_forgets_an_accepted_proposal consensus collectives/consensus.c
    "if (latest->accepted > 0) {"
    "if (memset(own->words, 0, sizeof *own->words), false) {")

add_mutation(shrink_takes_the_lost_for_ended groups collectives/consensus.c
    "if (fate == PPI_HAS_ENDED) {"
    "{")

# Only the simulated shm rail reaches the code below.
add_mutation(revocation_ignores_local_copy regions memory/importer.c
    "ops->has_left(route->link, importer->fence_mark, region->data, region->size)"
    "true")

add_mutation(denied_copy_taken_as_done regions memory/copy.c
    "access->attachment->needs_requests = true;\n        return;"
    "")

add_mutation(grant_ends_during_local_copy seeds parcels/grant.c
    "rail->local_memory->is_copying(rail, grant->memory.data, grant->memory.size)"
    "false")
