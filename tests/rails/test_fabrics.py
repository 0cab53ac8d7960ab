"""`ofi:NAME` on several NICs, and `auto` on hosts with EFA or Slingshot.

Such a host has a made-up /sys, and the stand-in for libfabric, which carries NIC N on fabN."""

import json
import os
import re

from devices.sysfs import Sysfs

from .support import MIB, RailsTest

RXM = "ofi:tcp;ofi_rxm"
STAND_IN = {"LD_LIBRARY_PATH": os.environ["STRICT_LIBFABRIC"]}


class Rxm(RailsTest):
    def setUp(self):
        super().setUp()
        self.hosts = self.add_hosts(2)
        for name in "eth0", "eth1":
            self.hosts[0].shape(name, 100)

    def test_two_equal_rails_carry_half_each(self):
        # A stream keeps both wires full. The lifelines take one port of the range, and the rails
        # share the other two.
        stream = [os.environ["PPPERF"], "-t", "am_bw", "-s", str(2**20), "-n", "96", "-w", "1"]
        ranks = self.start_on(self.hosts, "10.0.0.1:4000", stream, PP_PROVIDER=RXM,
                              PP_PORT_RANGE="6000-6002")
        self.assert_exits(ranks)
        sent = self.hosts[0].bytes_sent()
        # The busier rail decides how long the stream takes.
        self.assertGreater(sum(sent.values()) / max(sent.values()), 1.8, sent)
        self.assertEqual([rank.errors for rank in ranks], ["", ""])

    def test_settings_choose_the_nics(self):
        for settings in {"devices": "^eth0"}, {"target": "nic:eth1"}, {
                "peer_affinity": "groups:eth1"}:
            outcome = self.move(self.hosts, f"parcel={2 * MIB}", provider=RXM, **settings)
            self.assertEqual(outcome.busy(), {"eth1"}, settings)
        outcome = self.move(self.hosts, f"parcel={2 * MIB}", provider=RXM, max_nics_per_buffer=1)
        self.assertEqual(len(outcome.busy()), 1)


class FabricTest(RailsTest):
    def add_fabric(self, kind, nics):
        """NIC N is at the PCI address 0000:4N:00.0. The hosts also share eth0."""
        self.hosts = self.add_hosts(1)
        for n, host in enumerate(self.hosts, 1):
            for index in range(nics):
                host.add_interface(f"fab{index}", f"10.10{index}.0.{n}/24", network=f"f{index}")
                host.shape(f"fab{index}", 400)
            sysfs = Sysfs(host)
            for index in range(nics):
                card = sysfs.card(f"0000:4{index}:00.0", node=-1)
                if kind == "efa":
                    sysfs.efa(f"rdmap{index}s0", card)
                else:
                    sysfs.cxi(f"cxi{index}", card)

    def run_auto(self, *steps, hosts=None, environment=STAND_IN, **settings):
        # A rank that is not scheduled for the default half second would fall back to tcp.
        settings.setdefault("rail_timeout", "20s")
        return self.move(hosts or self.hosts, *steps, "show=provider:0", provider="auto",
                         environment=environment, **settings)


class Auto(FabricTest):
    def setUp(self):
        super().setUp()
        self.add_fabric("efa", 2)

    def test_efa_needs_no_setting(self):
        outcome = self.run_auto(f"parcel={8 * MIB}", "show=rma_bytes:rdmap1s0")
        self.assertEqual((outcome.shown[1]["provider:0"], outcome.errors), ("ofi:efa", ""))
        self.assertEqual(outcome.busy(), {"fab0", "fab1"})
        self.assertGreater(max(outcome.counts("rma_bytes:rdmap1s0")), 0)
        report = json.loads(self.hosts[0].run([os.environ["PPINFO"], "--json"],
                                              env=STAND_IN).stdout)
        self.assertEqual([rail["device"] for rail in report["rails"]
                          if rail["provider"] == "ofi:efa" and rail["used"]],
                         ["rdmap0s0", "rdmap1s0"])

    def test_a_libfabric_without_efa_gets_one_warning_that_names_the_nic(self):
        a, b = self.hosts
        outcome = self.run_auto(hosts=[a, a, b], environment={"FI_PROVIDER": "^efa"})
        self.assertEqual(outcome.shown[-1]["provider:0"], "tcp")
        self.assertRegex(outcome.errors, r"\A.*falling back to tcp.*rdmap0s0.*EFA installer.*\n\Z")

    def test_disable_verbs_turns_efa_off(self):
        outcome = self.run_auto(disable_verbs="on")
        self.assertEqual((outcome.shown[1]["provider:0"], outcome.errors), ("tcp", ""))

    def test_a_host_without_efa_is_reached_by_tcp(self):
        plain = self.lab.add_host("node3")
        plain.add_interface("eth0", "10.0.0.3/24", network="n0")
        outcome = self.run_auto(hosts=[*self.hosts, plain])
        self.assertEqual([shown["provider:0"] for shown in outcome.shown],
                         ["self", "ofi:efa", "tcp"])
        self.assertRegex(outcome.errors, r"\A.*falling back to tcp, because rank 2 .*\n\Z")

    def test_tcp_stands_in_for_a_fabric_that_carries_nothing(self):
        # As in an AWS security group that lets only IP traffic through.
        self.hosts[1].run(["nft", "add table inet cut; "
                           "add chain inet cut in { type filter hook input priority 0; }; "
                           "add rule inet cut in ip daddr { 10.100.0.2, 10.101.0.2 } drop"])
        outcome = self.run_auto(f"parcel={MIB}", rail_timeout="200ms")
        self.assertEqual(outcome.shown[1]["provider:0"], "tcp")

    def test_a_job_on_one_host_loads_no_libfabric(self):
        ranks = self.launch(self.hosts[:1] * 2, "pause", provider="auto")
        self.assert_pause_without_libfabric(ranks)


class Slingshot(FabricTest):
    def setUp(self):
        super().setUp()
        self.add_fabric("cxi", 4)

    def test_settings_take_names_and_pci_addresses(self):
        for settings, expected in (
                ({"devices": "cxi1,0000:43:00.0"}, {"fab1", "fab3"}),
                ({"target": "nic:0000:42:00.0"}, {"fab2"}),
                ({"peer_affinity": "groups:cxi0|0000:42:00.0"}, {"fab0", "fab2"}),
                ({"peer_affinity": "match_name", "max_nics_per_buffer": 1}, {"fab0"})):
            with self.subTest(**settings):
                outcome = self.run_auto(f"parcel={8 * MIB}", **settings)
                self.assertEqual((outcome.shown[1]["provider:0"], outcome.errors), ("ofi:cxi", ""))
                self.assertEqual(outcome.busy(), expected)

    def test_the_ranks_of_a_host_share_out_its_nics(self):
        a, b = self.hosts
        outcome = self.run_auto(hosts=[a, b, a], each=[{"log": "info"}, {}, {"log": "info"}])
        unused = re.findall(r"(cxi\d) is not used, because it is left to", outcome.errors)
        self.assertEqual(sorted(unused), ["cxi0", "cxi1", "cxi2", "cxi3"])
