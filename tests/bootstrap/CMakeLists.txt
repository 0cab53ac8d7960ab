add_unit_test(nodelist test_nodelist.c)
add_unit_test(net test_net.c)
