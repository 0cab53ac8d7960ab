"""Cards, bonds and RDMA ports, on sysfs trees laid out like real ones."""

import errno

from .support import BUILD, PPINFO, LabTest, by_name
from .sysfs import ACTIVE, DOWN, INIT, Sysfs

# libfabric would take the mock for the real thing, so no provider that needs it is listed.
MOCKED = {"LD_LIBRARY_PATH": str(BUILD / "tests/devices/mock"), "PP_PROVIDER": "shm"}
NOT_LISTED = "its provider is not used"
ODP, IMPLICIT_ODP = 1, 2


class DiscoveryTest(LabTest):
    def setUp(self):
        self.host = self.new_lab().add_host("node1")
        self.sysfs = Sysfs(self.host)
        self.cards = [self.sysfs.card(f"0000:3b:00.{function}", node=1) for function in (0, 1)]

    def add_bond(self, *addresses, mode="802.3ad", states=("active", "active")):
        members = dict(zip(["ens1f0", "ens1f1"], states))
        for (name, state), card in zip(members.items(), self.cards):
            self.sysfs.interface(name, card=card, up=state != "down")
        self.sysfs.bond("bond0", *addresses, mode=mode, members=members)

    def add_roce_bond(self, **options):
        self.add_bond("10.1.0.1/16", **options)
        self.sysfs.rdma("mlx5_bond_0", self.cards[0], [ACTIVE, "bond0", "bond0"], lag_ports=2)

    def devices(self):
        return by_name(self.report(self.host, **MOCKED)["devices"])

    def verbs_rails(self, **variables):
        """The reason for each one that the choice leaves out, or None."""
        return {rail["device"]: None if rail["reason"] == NOT_LISTED else rail["reason"]
                for rail in self.report(self.host, **MOCKED | variables)["rails"]
                if rail["provider"] == "verbs"}

    def assert_spread(self, name, ports):
        device = self.devices()[name]
        self.assertEqual((device["spread"], device["speed_mbit"]), (ports, ports * 100000))


class Bonds(DiscoveryTest):
    def test_a_roce_bond_is_one_device_that_spreads_over_both_ports(self):
        self.add_roce_bond()
        devices = self.devices()
        bond = {"mode": "802.3ad", "members": [{"name": "ens1f0", "state": "active"},
                                               {"name": "ens1f1", "state": "active"}]}
        self.assertEqual(devices["mlx5_bond_0"], {
            "name": "mlx5_bond_0", "kind": "rdma", "state": "up", "speed_mbit": 200000,
            "numa_node": 1, "pci": "0000:3b:00.0", "interface": "bond0",
            "addresses": ["10.1.0.1/16"], "member_of": None, "bond": bond, "spread": 2,
            "on_demand_paging": False})
        self.assertEqual(devices["bond0"],
                         devices["mlx5_bond_0"] | {"name": "bond0", "kind": "net"})
        self.assertEqual(devices["ens1f1"]["member_of"], "bond0")
        self.assertRegex(self.host.run([PPINFO], env=MOCKED).stdout,
                         r"mlx5_bond_0 +rdma +up +200 Gbit/s +1 +0000:3b:00.0 +10.1.0.1/16 on bond0"
                         r"; 802.3ad bond of ens1f0 \(active\), ens1f1 \(active\); spreads over 2")

    def test_active_backup_spreads_over_one_port(self):
        self.add_roce_bond(mode="active-backup", states=("backup", "active"))
        self.assert_spread("mlx5_bond_0", 1)

    def test_a_member_that_is_down_does_not_count(self):
        self.add_roce_bond(mode="balance-xor", states=("active", "down"))
        self.assert_spread("mlx5_bond_0", 1)

    def test_the_address_may_be_on_a_vlan_above_the_bond(self):
        self.add_bond()
        self.sysfs.interface("bond0.7", "10.7.0.1/16", on="bond0", speed=200000)
        self.sysfs.rdma("rocep59s0f0", self.cards[0], [ACTIVE, "bond0", "bond0.7", "bond0.7"])
        port = self.devices()["rocep59s0f0"]
        self.assertEqual((port["interface"], port["addresses"], port["spread"]),
                         ("bond0.7", ["10.7.0.1/16"], 2))

    def test_a_bond_that_the_card_does_not_aggregate_gives_rdma_one_port(self):
        self.add_bond("10.1.0.1/16")
        for n, card in enumerate(self.cards):
            self.sysfs.rdma(f"mlx5_{n}", card, [ACTIVE, "bond0", "bond0"], lag_ports=2)
        self.assert_spread("mlx5_0", 1)
        self.assert_spread("bond0", 2)
        self.assertEqual(self.verbs_rails(),
                         {"mlx5_0": None, "mlx5_1": "its address on bond0 leads to mlx5_0"})

    def test_the_card_limits_a_bond_of_more_ports_than_it_can_aggregate(self):
        self.add_bond("10.1.0.1/16")
        self.sysfs.rdma("mlx5_0", self.cards[0], [ACTIVE, "bond0"], lag_ports=1)
        self.assert_spread("mlx5_0", 1)

    def test_in_a_container_the_card_tells_of_a_bond_that_sysfs_hides(self):
        self.sysfs.interface("net1", "10.1.0.1/16")
        self.sysfs.rdma("mlx5_bond_0", self.cards[0], [ACTIVE, "net1"], lag_ports=2)
        self.assert_spread("mlx5_bond_0", 2)


class Ports(DiscoveryTest):
    def test_two_separate_ports_are_two_rails(self):
        for n, card in enumerate(self.cards):
            self.sysfs.interface(f"ens1f{n}", f"10.{n}.0.1/16", card=card)
            self.sysfs.rdma(f"mlx5_{n}", card, [ACTIVE, f"ens1f{n}"], lag_ports=2,
                            odp=ODP | IMPLICIT_ODP * n)
        self.assertEqual(
            [(port["bond"], port["spread"], port["speed_mbit"], port["on_demand_paging"])
             for port in self.devices().values() if port["kind"] == "rdma"],
            [(None, 1, 100000, False), (None, 1, 100000, True)])
        self.assertEqual(self.verbs_rails(), {"mlx5_0": None, "mlx5_1": None})

    def test_each_infiniband_port_of_a_card_has_its_own_interface(self):
        for port in 0, 1:
            self.sysfs.interface(f"ib{port}", f"10.{port}.0.1/16", card=self.cards[0], port=port)
        self.sysfs.rdma("mlx4_0", self.cards[0], [ACTIVE], [ACTIVE], rate="2.5 Gb/sec (1X SDR)")
        port = self.devices()["mlx4_0:2"]
        self.assertEqual((port["interface"], port["addresses"], port["speed_mbit"]),
                         ("ib1", ["10.1.0.1/16"], 2500))
        self.assertEqual(self.verbs_rails(PP_DEVICES="^mlx4_0:1"),
                         {"mlx4_0:1": "`devices` has ^mlx4_0:1", "mlx4_0:2": None})

    def test_infiniband_ports_need_no_ip_address(self):
        self.sysfs.interface("ib0", card=self.cards[0])
        for n, card in enumerate(self.cards):
            self.sysfs.rdma(f"mlx5_{n}", card, [ACTIVE], guid=n + 1)
        self.assertEqual(self.verbs_rails(), {"mlx5_0": None, "mlx5_1": None})
        self.assertEqual(self.verbs_rails(PP_DEVICES="0000:3b:00.1"),
                         {"mlx5_0": "`devices` does not list it", "mlx5_1": None})

    def test_each_port_that_is_left_out_has_its_reason(self):
        cards = [self.sysfs.card(f"0000:4{n}:00.0", node=0) for n in range(5)]
        self.sysfs.interface("ens3", card=cards[3])
        for n, port in enumerate([[DOWN], [INIT], [ACTIVE], [ACTIVE, "ens3"], [ACTIVE]]):
            self.sysfs.rdma(f"mlx5_{n}", cards[n], port, open_error=errno.EACCES * (n == 4))
        self.assertEqual(self.verbs_rails(), {
            "mlx5_0": "it is down",
            "mlx5_1": "its link is up, but no subnet manager has made it active",
            "mlx5_2": "it has neither a GID nor an IP address; give the port a GUID",
            "mlx5_3": "its interface ens3 has no IP address, which RoCE needs",
            "mlx5_4": "rdma-core cannot open it: Permission denied"})

    def test_a_device_without_its_files_in_dev_is_left_out(self):
        self.add_roce_bond()
        self.assertIn("/dev/infiniband", self.verbs_rails(LD_LIBRARY_PATH="")["mlx5_bond_0"])

    def test_a_virtio_interface_is_where_its_pci_function_is(self):
        self.sysfs.interface("ens5", "10.1.0.1/16", card=self.cards[1] / "virtio1", speed=-1)
        device = self.devices()["ens5"]
        self.assertEqual((device["pci"], device["numa_node"], device["speed_mbit"]),
                         ("0000:3b:00.1", 1, None))

    def test_interfaces_are_found_with_no_sysfs_at_all(self):
        self.sysfs.interface("eth0", "10.1.0.1/16", "10.2.0.1/16 label eth0:1", "fd00::1/64")
        self.host.run(["mount", "-t", "tmpfs", "tmpfs", "/sys"])
        self.assertEqual(self.devices()["eth0"]["addresses"],
                         ["10.1.0.1/16", "10.2.0.1/16", "fd00::1/64"])
