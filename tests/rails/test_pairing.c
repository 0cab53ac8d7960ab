/* `peer_affinity`, which NICs pair up, and which pairs a buffer uses. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "assembly/rails.h"
#include "core/link/routes/pairing.h"
#include "providers/selection/selection.h"
#include "tests/test.h"

static struct ppi_contact *contacts[2];
static struct ppi_match matches[PPI_MAX_PAIRS];
static int match_count;

static int free_contacts(void **state)
{
    (void)state;
    for (int side = 0; side < 2; side++) {
        free(contacts[side]);
        contacts[side] = NULL;
    }
    return 0;
}

static void add_device(struct ppi_devices *devices, const char *name, const char *subnet)
{
    struct ppi_device_spec parsed;
    assert_int_equal(ppi_device_spec_parse(subnet, NULL, &parsed), PP_OK);
    struct ppi_device *device = ppi_devices_add(devices, PPI_INTERFACE, name);
    PPI_SET_NAME(device->interface, name);
    device->state = PPI_PORT_UP;
    device->addresses[device->address_count++] = parsed.items[0].subnet;
    devices->chosen++;
}

/* Frees the devices. */
static void make_contact(int side, struct ppi_devices *devices, const char *affinity)
{
    assert_int_equal(ppi_affinity_check(affinity), PP_OK);
    free(contacts[side]);
    struct ppi_contact *contact = calloc(1, sizeof *contact + PPI_MAX_NICS * sizeof *contact->nics);
    contacts[side] = contact;
    contact->affinity = (uint8_t)ppi_affinity_kind(affinity);
    contact->links = 4;
    for (; contact->nic_count < devices->chosen; contact->nic_count++)
        ppi_nic_describe(&devices->list[contact->nic_count], affinity,
                         &contact->nics[contact->nic_count]);
    ppi_devices_free(devices);
}

/* From a text such as "eth0=10.0.0.1/24 eth1=10.1.0.1/24". */
static void give(int side, const char *nics, const char *affinity)
{
    struct ppi_devices devices = {0};
    char name[16], subnet[48];
    for (int used; sscanf(nics, " %15[^=]=%47s%n", name, subnet, &used) == 2; nics += used)
        add_device(&devices, name, subnet);
    make_contact(side, &devices, affinity);
}

/* Such as "a-b c-d", with a spare in brackets. */
static const char *pairs(void)
{
    static char text[1024];
    match_count = ppi_pair_nics(contacts[0], contacts[1], matches);
    text[0] = text[1] = '\0';
    for (int i = 0, used = 0; i < match_count; i++)
        used += sprintf(text + used, matches[i].is_spare ? " [%s-%s]" : " %s-%s",
                        contacts[0]->nics[matches[i].nics[0]].name,
                        contacts[1]->nics[matches[i].nics[1]].name);
    return text + 1;
}

static const char *pairs_of(const char *lower, const char *higher, const char *affinity)
{
    give(0, lower, affinity);
    give(1, higher, affinity);
    return pairs();
}

/* The lower rank's NICs of the pairs that one buffer uses, in the order of the pairs. */
static const char *nics_for_buffer(int most, uint32_t draw)
{
    static char text[1024];
    const struct ppi_nic *nics[PPI_MAX_PAIRS];
    for (int i = 0; i < match_count; i++)
        nics[i] = &contacts[0]->nics[matches[i].nics[0]];
    uint64_t mask = ppi_pairs_for_buffer(nics, match_count, contacts[0]->affinity, most, draw);
    text[0] = text[1] = '\0';
    for (int i = 0, used = 0; i < match_count; i++)
        if (mask >> i & 1)
            used += sprintf(text + used, " %s", nics[i]->name);
    return text + 1;
}

#define TEST(name) static void name(__attribute__((unused)) void **state)
#define FOUR(host) \
    "nic0=10.0.0." host "/8 nic1=10.0.1." host "/8 nic2=10.0.2." host "/8 nic3=10.0.3." host "/8"

TEST(affinity_is_read_as_people_write_it)
{
    assert_int_equal(ppi_affinity_kind("Match_Name"), PPI_PAIR_BY_NAME);
    const char *groups = "GROUPS : mlx4_0:2, eth1 | eth10";
    assert_int_equal(ppi_affinity_check(groups), PP_OK);
    assert_int_equal(ppi_affinity_group_count(groups), 2);
    assert_int_equal(ppi_affinity_group_of(groups, "mlx4_0:2"), 1);
    assert_int_equal(ppi_affinity_group_of(groups, "eth10"), 2);
    assert_int_equal(ppi_affinity_group_of(groups, "eth"), 0);
    assert_int_equal(ppi_affinity_group_of("any", "eth0"), 0);
    static const char *const bad[] = {"some",       "groups",      "groups:",    "groups:a|",
                                      "groups:,a",  "groups:a||b", "groups:a b", "groups:a,a",
                                      "groups:a|a", "any:a",       "a,b|c"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        assert_int_equal(ppi_affinity_check(bad[i]), PP_ERR_CONFIG);
}

TEST(nics_pair_by_subnet_then_by_name_then_in_order)
{
    assert_string_equal(
        pairs_of("a=10.0.0.1/24 b=10.1.0.1/24", "a=10.1.0.2/24 b=10.0.0.2/24", NULL), "a-b b-a");
    assert_string_equal(pairs_of("a=10.0.0.1/8 b=10.1.0.1/8", "b=10.1.0.2/8 a=10.0.0.2/8", NULL),
                        "a-a b-b");
    assert_string_equal(pairs_of("a=fd00::1/64 b=fd01::1/64", "c=fd02::2/64 d=fd03::2/64", NULL),
                        "a-c b-d");
    assert_string_equal(pairs_of("a=10.0.0.1/25 b=10.0.0.129/25", "a=10.0.0.200/25", NULL),
                        "b-a [a-a]");
}

TEST(a_host_with_fewer_nics_spreads_them_over_the_others)
{
    assert_string_equal(pairs_of(FOUR("1"), "x=10.9.0.2/8 y=10.9.1.2/8", NULL),
                        "nic0-x nic1-y nic2-x nic3-y");
    assert_string_equal(pairs_of("x=192.168.0.1/24", FOUR("2"), NULL),
                        "x-nic0 x-nic1 x-nic2 x-nic3");
}

TEST(an_address_that_both_have_is_useless_unless_they_are_one_host)
{
    assert_string_equal(
        pairs_of("d=172.17.0.1/16 a=10.0.0.1/24", "d=172.17.0.1/16 a=10.0.0.2/24", NULL), "a-a");
    assert_string_equal(pairs_of(FOUR("1"), "nic2=10.0.2.1/8", "match_name"), "nic2-nic2");
}

TEST(affinity_restricts_the_pairs_by_the_rules_of_both_ranks)
{
    const char *other = "nic1=10.0.1.2/8 x=10.0.8.2/8 y=10.0.9.2/8";
    assert_string_equal(pairs_of(FOUR("1"), other, "match_name"), "nic1-nic1");
    assert_string_equal(pairs_of(FOUR("1"), other, "groups:nic0,y|nic2,nic3,x"),
                        "nic0-y nic2-x nic3-x");
    assert_string_equal(pairs_of(FOUR("1"), other, "groups:nic0|x"), "");
    give(0, FOUR("1"), "any");
    give(1, other, "match_name");
    assert_string_equal(pairs(), "nic1-nic1");
}

TEST(a_pair_has_the_links_that_either_wants_and_as_many_for_each_port_of_a_bond)
{
    static const uint8_t cases[][4] = {{1, 1, 1, 1}, {1, 4, 1, 4}, {1, 1, 2, 2},
                                       {4, 4, 2, 4}, {4, 1, 3, 6}, {64, 1, 3, 64}};
    pairs_of("a=10.0.0.1/8", "a=10.0.0.2/8", NULL);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        contacts[0]->links = cases[i][0];
        contacts[1]->links = cases[i][1];
        contacts[1]->nics[0].spread = cases[i][2];
        pairs();
        assert_int_equal(matches[0].links, cases[i][3]);
    }
}

TEST(a_buffer_takes_its_nics_in_the_order_that_the_affinity_gives)
{
    pairs_of(FOUR("1"), FOUR("2"), "groups:nic0,nic1|nic2,nic3");
    assert_string_equal(nics_for_buffer(2, 1), "nic0 nic2");
    assert_string_equal(nics_for_buffer(3, 1), "nic0 nic1 nic2");
    assert_string_equal(nics_for_buffer(9, 1), "nic0 nic1 nic2 nic3");
    pairs_of("n10=10.0.0.1/8 n9=10.0.1.1/8 n2=10.0.2.1/8",
             "n10=10.0.0.2/8 n9=10.0.1.2/8 n2=10.0.2.2/8", "match_name");
    assert_string_equal(nics_for_buffer(2, 0), "n9 n2");
    pairs_of(FOUR("1"), FOUR("2"), "any");
    assert_string_equal(nics_for_buffer(2, 1), "nic1 nic2");
    assert_string_equal(nics_for_buffer(2, 3), "nic0 nic3");
    pairs_of("x=10.9.0.1/8 y=10.9.1.1/8", FOUR("2"), "any");
    assert_string_equal(nics_for_buffer(2, 0), "x y");
}

/* A host of tests/devices/topology.py, with a network for all its NICs. */
static void give_gpu_host(int side, const char *target, const char *affinity)
{
    struct ppi_devices devices = {0};
    for (unsigned n = 0; n < 8; n++) {
        char name[16], subnet[24];
        snprintf(name, sizeof name, "eth%u", n);
        snprintf(subnet, sizeof subnet, "10.1.%u.%d/16", n, 1 + side);
        add_device(&devices, name, subnet);
        snprintf(devices.list[n].pci, sizeof devices.list[n].pci, "0000:%02x:00.0",
                 0x14 + 0x10 * n);
    }
    struct ppi_selection_criteria criteria = {.node = -1};
    setenv("HWLOC_XMLFILE", TOPOLOGIES "/paired.xml", true);
    assert_int_equal(ppi_topology_load(&criteria.topology), PP_OK);
    assert_int_equal(ppi_device_spec_parse(NULL, target, &criteria.spec), PP_OK);
    if (target)
        criteria.point = (*target == 'g' ? ppi_topology_gpu : ppi_topology_node)(
            criteria.topology, criteria.spec.number);
    ppi_apply_selection(&criteria, PPI_INTERFACE, &devices);
    ppi_topology_free(criteria.topology);
    make_contact(side, &devices, affinity);
}

static const char *pairs_of_targets(const char *lower, const char *higher, const char *affinity)
{
    give_gpu_host(0, lower, affinity);
    give_gpu_host(1, higher, affinity);
    return pairs();
}

TEST(hosts_with_8_gpus_pair_the_nics_that_their_targets_choose)
{
    assert_string_equal(pairs_of_targets("gpu:2", "gpu:5", NULL), "eth2-eth5");
    assert_string_equal(pairs_of_targets("gpu:2", "gpu:5", "match_name"), "");
    assert_string_equal(pairs_of_targets("gpu:6", "cpu:1", "match_name"), "eth6-eth6");
    assert_string_equal(pairs_of_targets("cpu:0", "cpu:1", NULL),
                        "eth0-eth4 eth1-eth5 eth2-eth6 eth3-eth7");
    assert_string_equal(
        pairs_of_targets(NULL, NULL, "groups:eth0,eth1,eth2,eth3|eth4,eth5,eth6,eth7"),
        "eth0-eth0 eth1-eth1 eth2-eth2 eth3-eth3 eth4-eth4 eth5-eth5 eth6-eth6 eth7-eth7");
    assert_string_equal(nics_for_buffer(4, 0), "eth0 eth1 eth4 eth5");
}

TEST(nics_pair_only_on_one_kind_of_network)
{
    const char *lower = "a=10.0.0.1/24 b=10.1.0.1/24", *higher = "a=10.0.0.2/24 b=10.1.0.2/24";
    assert_string_equal(pairs_of(lower, higher, NULL), "a-a b-b");
    contacts[0]->nics[0].network = PPI_NETWORK_INFINIBAND;
    contacts[1]->nics[1].network = PPI_NETWORK_INFINIBAND;
    assert_string_equal(pairs(), "a-b b-a");
    /* One InfiniBand port is addressed by its GID, and then both are. */
    contacts[0]->nics[0].subnet_count = 0;
    assert_string_equal(pairs(), "b-a");
    contacts[1]->nics[1].subnet_count = 0;
    assert_string_equal(pairs(), "a-b b-a");
}

TEST(fabric_nics_pair_in_each_ranks_own_order)
{
    pairs_of("cxi0=::1 cxi1=::1", "cxi1=::1 cxi2=::1", NULL);
    for (int i = 0; i < 4; i++) {
        contacts[i / 2]->nics[i % 2].network = PPI_NETWORK_SLINGSHOT;
        contacts[i / 2]->nics[i % 2].subnet_count = 0;
    }
    assert_string_equal(pairs(), "cxi0-cxi1 cxi1-cxi2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(affinity_is_read_as_people_write_it),
        cmocka_unit_test(nics_pair_by_subnet_then_by_name_then_in_order),
        cmocka_unit_test(a_host_with_fewer_nics_spreads_them_over_the_others),
        cmocka_unit_test(an_address_that_both_have_is_useless_unless_they_are_one_host),
        cmocka_unit_test(affinity_restricts_the_pairs_by_the_rules_of_both_ranks),
        cmocka_unit_test(
            a_pair_has_the_links_that_either_wants_and_as_many_for_each_port_of_a_bond),
        cmocka_unit_test(a_buffer_takes_its_nics_in_the_order_that_the_affinity_gives),
        cmocka_unit_test(nics_pair_only_on_one_kind_of_network),
        cmocka_unit_test(fabric_nics_pair_in_each_ranks_own_order),
        cmocka_unit_test(hosts_with_8_gpus_pair_the_nics_that_their_targets_choose),
    };
    return cmocka_run_group_tests(tests, NULL, free_contacts);
}
