add_unit_test(nodelist test_nodelist.c)
add_unit_test(net test_net.c)

add_executable(joiner joiner.c)
target_link_libraries(joiner PRIVATE parcelport_internal)
