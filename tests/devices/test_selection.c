/* The choice of NICs, on hosts with two sockets, 8 GPUs and 8 NICs: see topology.py. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "providers/selection/selection.h"
#include "tests/test.h"

enum { NICS = 8, UNBOUND = -1 };

static struct ppi_devices host, result;
static struct ppi_selection_criteria criteria;

static void give_address(struct ppi_device *device, const char *interface, const char *subnet)
{
    struct ppi_device_spec parsed;
    assert_int_equal(ppi_device_spec_parse(subnet, NULL, &parsed), PP_OK);
    struct ppi_interface *address = &device->addresses[device->address_count++];
    *address = parsed.items[0].subnet;
    PPI_SET_NAME(address->name, interface);
}

static struct ppi_device *add(enum ppi_device_kind kind, const char *name, const char *interface,
                              const char *subnet)
{
    struct ppi_device *device = ppi_devices_add(&host, kind, name);
    PPI_SET_NAME(device->interface, interface);
    device->port = kind == PPI_RDMA_PORT;
    device->state = PPI_PORT_UP;
    device->evidence = PPI_LEADS_OUT;
    if (subnet)
        give_address(device, interface, subnet);
    return device;
}

static struct ppi_device *find(const struct ppi_devices *devices, const char *name)
{
    struct ppi_device *device =
        ppi_devices_find(devices, *name == 'm' ? PPI_RDMA_PORT : PPI_INTERFACE, name);
    assert_non_null(device);
    return device;
}

static void load_shape(const char *shape)
{
    char path[sizeof TOPOLOGIES + 32];
    snprintf(path, sizeof path, TOPOLOGIES "/%s.xml", shape);
    setenv("HWLOC_XMLFILE", path, true);
    ppi_topology_free(criteria.topology);
    assert_int_equal(ppi_topology_load(&criteria.topology), PP_OK);
}

/* All NICs are on 10.1.0.0/16. */
static int set_up(void **state)
{
    (void)state;
    add(PPI_INTERFACE, "lo", "lo", "127.0.0.1/8");
    for (unsigned i = 0; i < 2 * NICS; i++) {
        char interface[16], rdma[16], subnet[24];
        unsigned n = NICS - 1 - i % NICS;
        snprintf(interface, sizeof interface, "eth%u", n);
        snprintf(rdma, sizeof rdma, "mlx5_%u", n);
        snprintf(subnet, sizeof subnet, "10.1.%u.1/16", n);
        struct ppi_device *device = i < NICS ? add(PPI_INTERFACE, interface, interface, subnet)
                                             : add(PPI_RDMA_PORT, rdma, interface, subnet);
        snprintf(device->pci, sizeof device->pci, "0000:%02x:00.0", 0x14 + 0x10 * n);
        device->numa_node = n >= NICS / 2;
        device->speed = 200000;
    }
    criteria = (struct ppi_selection_criteria){.node = UNBOUND};
    load_shape("paired");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    ppi_devices_free(&host);
    ppi_devices_free(&result);
    ppi_topology_free(criteria.topology);
    return 0;
}

/* The names of the chosen ones, in order. */
static const char *choose(enum ppi_device_kind kind, const char *devices, const char *target)
{
    const struct ppi_device_spec *spec = &criteria.spec;
    assert_int_equal(ppi_device_spec_parse(devices, target, &criteria.spec), PP_OK);
    criteria.point = NULL;
    if (spec->target == PPI_TARGET_GPU || spec->target == PPI_TARGET_CPU) {
        criteria.point = (spec->target == PPI_TARGET_GPU ? ppi_topology_gpu : ppi_topology_node)(
            criteria.topology, spec->number);
        assert_non_null(criteria.point);
    }
    ppi_devices_free(&result);
    for (size_t i = 0; i < host.count; i++)
        *ppi_devices_add(&result, kind, "") = host.list[i];
    ppi_apply_selection(&criteria, kind, &result);

    static char names[512];
    names[0] = names[1] = '\0';
    for (size_t i = 0, used = 0; i < result.count; i++) {
        assert_int_equal(result.list[i].kind, kind);
        assert_int_equal(result.list[i].left_out[0] == '\0', i < result.chosen);
        if (i < result.chosen)
            used += (size_t)snprintf(names + used, sizeof names - used, " %s", result.list[i].name);
    }
    return names + 1;
}

#define RDMA(devices, target, expected) \
    assert_string_equal(choose(PPI_RDMA_PORT, devices, target), expected)
#define TCP(devices, target, expected) \
    assert_string_equal(choose(PPI_INTERFACE, devices, target), expected)
#define REASON(name, expected) assert_string_equal(find(&result, name)->left_out, expected)

#define SOCKET_0 "mlx5_0 mlx5_1 mlx5_2 mlx5_3"
#define SOCKET_1 "mlx5_4 mlx5_5 mlx5_6 mlx5_7"

static void each_gpu_gets_the_nic_on_its_switch(void **state)
{
    (void)state;
    assert_int_equal(ppi_topology_gpu_count(criteria.topology), NICS);
    assert_null(ppi_topology_gpu(criteria.topology, NICS));
    for (unsigned n = 0; n < NICS; n++) {
        char target[16], rdma[16], interface[16];
        snprintf(target, sizeof target, "gpu:%u", n);
        snprintf(rdma, sizeof rdma, "mlx5_%u", n);
        snprintf(interface, sizeof interface, "eth%u", n);
        RDMA(NULL, target, rdma);
        TCP(NULL, target, interface);
        assert_int_equal(ppi_topology_node_of(criteria.point), n >= NICS / 2);
    }
    REASON("eth0", "eth7 is nearer to `target`");
}

static void gpus_that_share_a_switch_share_its_nics(void **state)
{
    (void)state;
    load_shape("shared");
    RDMA(NULL, "gpu:2", "mlx5_2 mlx5_3");
    RDMA(NULL, "gpu:3", "mlx5_2 mlx5_3");
    RDMA(NULL, "gpu:4", "mlx5_4 mlx5_5");
}

static void a_gpu_without_its_nic_gets_the_next_nearest(void **state)
{
    (void)state;
    RDMA("^mlx5_5", "gpu:5", "mlx5_4 mlx5_6 mlx5_7");
    RDMA("mlx5_0,mlx5_1", "gpu:5", "mlx5_0 mlx5_1");
    find(&host, "mlx5_5")->state = find(&host, "mlx5_0")->state = PPI_PORT_DOWN;
    RDMA(NULL, "gpu:5", "mlx5_4 mlx5_6 mlx5_7");
    assert_true(find(&result, "mlx5_5")->is_missed);
    assert_false(find(&result, "mlx5_0")->is_missed);
}

static void a_numa_node_gets_its_nics_or_else_those_of_its_socket(void **state)
{
    (void)state;
    RDMA(NULL, "cpu:0", SOCKET_0);
    RDMA(NULL, "CPU:1", SOCKET_1);
    assert_null(ppi_topology_node(criteria.topology, 2));
    load_shape("clustered");
    RDMA(NULL, "cpu:1", SOCKET_0);
    RDMA(NULL, "cpu:2", SOCKET_1);
    RDMA(NULL, "cpu:3", SOCKET_1);
}

static void a_nic_that_hwloc_does_not_know_is_the_last_resort(void **state)
{
    (void)state;
    add(PPI_INTERFACE, "tun0", "tun0", "10.9.0.1/24");
    TCP("tun0,eth4", "cpu:1", "eth4");
    TCP("tun0", "cpu:1", "tun0");
}

static void a_nic_target_pins_it_by_either_name_while_it_is_up(void **state)
{
    (void)state;
    RDMA(NULL, "nic:mlx5_6", "mlx5_6");
    RDMA(NULL, "nic:eth6", "mlx5_6");
    TCP(NULL, "nic:mlx5_6:1", "eth6");
    find(&host, "mlx5_6")->state = PPI_PORT_DOWN;
    RDMA(NULL, "nic:mlx5_6", "mlx5_4 mlx5_5 mlx5_7");
    assert_true(find(&result, "mlx5_6")->is_missed);
}

static void a_bound_rank_keeps_to_its_node_and_an_unbound_one_takes_all(void **state)
{
    (void)state;
    RDMA(NULL, NULL, SOCKET_0 " " SOCKET_1);
    criteria.node = 1;
    RDMA(NULL, "auto", SOCKET_1);
    REASON("mlx5_0", "it is on NUMA node 0, and this rank is bound to node 1");
    RDMA("mlx5_0,mlx5_4,mlx5_5", NULL, "mlx5_0 mlx5_4 mlx5_5");
    RDMA(NULL, "cpu:0", SOCKET_0);
    criteria.pairs_by_name = true;
    RDMA(NULL, NULL, SOCKET_1 " " SOCKET_0);
}

static void binding_never_starves_a_rank(void **state)
{
    (void)state;
    criteria.node = 1;
    /* With one NIC a socket, or with none on this one. */
    RDMA("mlx5_[04]", NULL, "mlx5_4 mlx5_0");
    RDMA("mlx5_[01]", NULL, "mlx5_0 mlx5_1");
    /* A far NIC that is faster, or on a network of its own. */
    find(&host, "mlx5_0")->speed *= 2;
    find(&host, "mlx5_1")->address_count = 0;
    give_address(find(&host, "mlx5_1"), "eth1", "10.2.0.1/16");
    RDMA(NULL, NULL, "mlx5_0 " SOCKET_1 " mlx5_1");
}

static void devices_takes_names_patterns_subnets_and_exclusions(void **state)
{
    (void)state;
    RDMA("mlx5_3, eth1 ,10.1.2.0/24", NULL, "mlx5_3 mlx5_1 mlx5_2");
    TCP("mlx5_3, eth1 ,10.1.2.0/24", NULL, "eth3 eth1 eth2");
    REASON("eth0", "`devices` does not list it");
    TCP("10.1.7.1", NULL, "eth7");
    RDMA("^10.1.0.0/22", NULL, SOCKET_1);
    REASON("mlx5_0", "`devices` has ^10.1.0.0/22");
    RDMA("10.1.0.0/22,^eth1,^mlx5_2", NULL, "mlx5_0 mlx5_3");
    RDMA("all,^eth[4-7]", NULL, SOCKET_0);
    RDMA("^mlx5_*", NULL, "");
    TCP("^mlx5_*,^eth[2-7]", NULL, "eth0 eth1");
    TCP("::/0", NULL, "");
}

static void a_subnet_chooses_among_the_addresses_of_one_device(void **state)
{
    (void)state;
    give_address(find(&host, "eth0"), "eth0", "fd00::1/64");
    const char *const settings[] = {"fd00::/16", "eth0,^10.0.0.0/8"};
    for (size_t i = 0; i < 2; i++) {
        TCP(settings[i], NULL, "eth0");
        assert_int_equal(result.list[0].address_count, 1);
        assert_string_equal(ppi_subnet_text(result.list[0].addresses).text, "fd00::1/64");
    }
    TCP("fd00::/16,eth0", NULL, "eth0");
    assert_int_equal(result.list[0].address_count, 2);
}

static void loopback_and_container_bridges_are_used_only_when_asked_or_alone(void **state)
{
    (void)state;
    add(PPI_INTERFACE, "docker0", "docker0", "172.17.0.1/16")->evidence = PPI_NO_EVIDENCE;
    TCP("*,^eth[1-7]", NULL, "eth0");
    REASON("lo", "it reaches only this host");
    REASON("docker0", "it is a bridge for this host's containers");
    TCP("^eth*", NULL, "docker0");
    TCP("eth0,docker0,lo", NULL, "eth0 docker0 lo");
}

static void a_bridge_that_leads_out_is_used_whatever_its_name(void **state)
{
    (void)state;
    add(PPI_INTERFACE, "br-ex", "br-ex", "10.9.0.1/24");
    TCP("*,^eth[1-7]", NULL, "eth0 br-ex");
}

static void faster_devices_do_not_push_out_the_one_that_has_connected(void **state)
{
    (void)state;
    add(PPI_INTERFACE, "uplink", "uplink", "10.9.0.1/24")->evidence = PPI_HAS_CONNECTED;
    for (unsigned i = 0; i < PPI_MOST_SELECTED; i++) {
        char name[16];
        snprintf(name, sizeof name, "vf%u", i);
        add(PPI_INTERFACE, name, name, "192.168.0.1/24")->speed = 100000;
    }
    assert_int_equal(ppi_device_spec_parse("^eth*", NULL, &criteria.spec), PP_OK);
    ppi_apply_selection(&criteria, PPI_INTERFACE, &host);
    assert_int_equal(host.chosen, PPI_MOST_SELECTED);
    assert_true(ppi_is_chosen(find(&host, "uplink")));
    assert_string_equal(find(&host, "vf31")->left_out, "a provider has at most 32 rails");
}

static void names_are_in_the_order_of_their_numbers(void **state)
{
    (void)state;
    add(PPI_RDMA_PORT, "mlx5_10", "eth10", "10.1.10.1/16")->speed = 200000;
    RDMA("^eth[0-6]", NULL, "mlx5_7 mlx5_10");
}

static void bad_syntax_is_refused_with_the_reason(void **state)
{
    (void)state;
    static const char *const bad_devices[][2] = {
        {"eth0,", "missing"},      {",", "missing"},         {"^", "missing"},
        {"eth0 eth1", "commas"},   {"eth0;eth1", "commas"},  {"^^eth0", "one ^"},
        {"10.0.0.0/33", "subnet"}, {"10.0.0/24", "subnet"},  {"10.0.0.256", "subnet"},
        {"10.0.0.0/", "subnet"},   {"fd00::/129", "subnet"}, {"10.0.0.0/-1", "subnet"},
        {"../eth0", "subnet"},     {"^all", "everything"},
    };
    struct ppi_device_spec spec;
    for (size_t i = 0; i < sizeof bad_devices / sizeof *bad_devices; i++) {
        assert_int_equal(ppi_device_spec_parse(bad_devices[i][0], NULL, &spec), PP_ERR_CONFIG);
        assert_non_null(strstr(pp_last_error(), bad_devices[i][1]));
    }
    char text[2 * PPI_MAX_SPEC_ITEMS + 2] = "";
    memset(text, 'e', sizeof text - 1);
    assert_int_equal(ppi_device_spec_parse(text, NULL, &spec), PP_ERR_CONFIG);
    for (size_t i = 1; i < sizeof text - 1; i += 2)
        text[i] = ',';
    assert_int_equal(ppi_device_spec_parse(text, NULL, &spec), PP_ERR_CONFIG);

    static const char *const bad_targets[] = {
        "0",    "gpu",       "gpu:",     "gpu:-1",  "gpu:1,2",      "cpu:4294967296",
        "nic:", "nic:^eth0", "nic:eth*", "nic:a,b", "nic:10.0.0.1", "disk:0"};
    for (size_t i = 0; i < sizeof bad_targets / sizeof *bad_targets; i++) {
        assert_int_equal(ppi_device_spec_parse(NULL, bad_targets[i], &spec), PP_ERR_CONFIG);
        assert_non_null(strstr(pp_last_error(), "gpu:ORDINAL"));
    }
}

static void ranks_share_out_the_fabric_nics_nearest_first(void **state)
{
    (void)state;
    for (int i = 0; i < 8; i++)
        add(PPI_FABRIC_NIC, (char[]){'c', (char)('0' + i), '\0'}, "", NULL)->numa_node = i / 4;
    assert_string_equal(choose(PPI_FABRIC_NIC, NULL, NULL), "c0 c1 c2 c3 c4 c5 c6 c7");
    criteria.neighbours = (struct ppi_neighbours){{1, 2}, {1, 2}};
    assert_string_equal(choose(PPI_FABRIC_NIC, NULL, NULL), "c4 c5 c6 c7");

    criteria.node = 1;
    criteria.neighbours = (struct ppi_neighbours){{0, 4}, {0, 2}};
    assert_string_equal(choose(PPI_FABRIC_NIC, NULL, NULL), "c4 c5");
    criteria.neighbours = (struct ppi_neighbours){{2, 4}, {1, 2}};
    assert_string_equal(choose(PPI_FABRIC_NIC, NULL, NULL), "c6 c7");
    criteria.neighbours = (struct ppi_neighbours){{14, 64}, {7, 32}};
    assert_string_equal(choose(PPI_FABRIC_NIC, NULL, NULL), "c7 c4");
    assert_string_equal(choose(PPI_FABRIC_NIC, "c0,c1,c2", NULL), "c0 c1 c2");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_gpu_gets_the_nic_on_its_switch),
        TEST(gpus_that_share_a_switch_share_its_nics),
        TEST(a_gpu_without_its_nic_gets_the_next_nearest),
        TEST(a_numa_node_gets_its_nics_or_else_those_of_its_socket),
        TEST(a_nic_that_hwloc_does_not_know_is_the_last_resort),
        TEST(a_nic_target_pins_it_by_either_name_while_it_is_up),
        TEST(a_bound_rank_keeps_to_its_node_and_an_unbound_one_takes_all),
        TEST(ranks_share_out_the_fabric_nics_nearest_first),
        TEST(binding_never_starves_a_rank),
        TEST(devices_takes_names_patterns_subnets_and_exclusions),
        TEST(a_subnet_chooses_among_the_addresses_of_one_device),
        TEST(loopback_and_container_bridges_are_used_only_when_asked_or_alone),
        TEST(a_bridge_that_leads_out_is_used_whatever_its_name),
        TEST(faster_devices_do_not_push_out_the_one_that_has_connected),
        TEST(names_are_in_the_order_of_their_numbers),
        TEST(bad_syntax_is_refused_with_the_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
