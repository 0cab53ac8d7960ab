"""Which interfaces carry a job's bytes, by `devices` and `target`."""

import os
from pathlib import Path

from lab import Host, Lab

from .support import PPPERF, TOPOLOGIES, LabTest
from .sysfs import Sysfs

RAILS = 6
# A pair that is up takes the work while the others connect, which can last for 32 MiB.
STREAM = [PPPERF, "-t", "am_bw", "-s", "4M", "-n", "64", "-w", "0", "-f"]
MEGABYTE = 1 << 20
NODE_0 = Path("/sys/devices/system/node/node0")


class TrafficTest(LabTest):
    hosts: list[Host]

    def bytes_carried(self):
        sent, received = self.hosts[0].bytes_sent(), self.hosts[0].bytes_received()
        return {name: sent[name] + received[name] for name in sent}

    def assert_carried_by(self, expected, shape="paired", **variables):
        """Returns what the ranks wrote to stderr."""
        before = self.bytes_carried()
        ranks = self.run_job(self.hosts, STREAM, HWLOC_XMLFILE=f"{TOPOLOGIES}/{shape}.xml",
                             **variables)
        self.assertEqual([rank.returncode for rank in ranks], [0, 0], ranks)
        carried = {name: count - before[name] for name, count in self.bytes_carried().items()}
        # The others see the start-up, and the neighbours' chatter.
        self.assertEqual({name for name, count in carried.items() if count > MEGABYTE // 8},
                         set(expected.split()), carried)
        return "".join(rank.stderr for rank in ranks)


class Bound(TrafficTest):
    def test_a_bound_rank_keeps_to_the_nics_of_its_node(self):
        # Where the machine has several nodes for real, the ranks must run on the first.
        self.addCleanup(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        os.sched_setaffinity(0, [int(path.name[3:]) for path in NODE_0.glob("cpu[0-9]*")])
        self.hosts = self.make_hosts(self.new_lab(), 2, 0)
        for n, host in enumerate(self.hosts, 1):
            # Each NIC of a subnet answers for its own address, and sends what comes from it.
            host.run(["sh", "-c", "cd /proc/sys/net/ipv4/conf/all && echo 1 >arp_ignore && "
                                  "echo 2 >arp_announce"])
            for nic in range(4):
                host.add_interface(f"eth{nic}", f"10.1.{nic}.{n}/16")
                host.ip(f"route add 10.1.0.0/16 dev eth{nic} table 1{nic}",
                        f"rule add from 10.1.{nic}.{n} table 1{nic}")
            sysfs = Sysfs(host)
            sysfs.two_nodes()
            for nic in range(4):
                sysfs.put_on_card(f"eth{nic}", sysfs.card(f"0000:1{nic}:00.0", node=nic % 2))
        self.assert_carried_by("eth0 eth2", PP_DEVICES="^admin")
        self.assert_carried_by("eth0 eth1 eth2 eth3", PP_DEVICES="^admin",
                               PP_PEER_AFFINITY="match_name")


class Chosen(TrafficTest):
    @classmethod
    def setUpClass(cls):
        cls.hosts = cls.make_hosts(cls.enterClassContext(Lab()), 2, RAILS)

    def test_devices_takes_names_and_subnets(self):
        self.assertEqual(self.assert_carried_by("eth1 eth3", PP_DEVICES="eth1,10.4.0.0/16"), "")

    def test_devices_excludes(self):
        self.assert_carried_by("eth0 eth2", PP_DEVICES="^admin,^eth1,^10.4.0.0/14,^docker0")

    def test_a_nic_target_pins_one(self):
        self.assert_carried_by("eth2", PP_TARGET="nic:eth2")

    def test_a_gpu_target_takes_the_nics_on_its_switch(self):
        self.assert_carried_by("eth2 eth3", shape="shared", PP_TARGET="gpu:3")

    def test_a_cpu_target_takes_the_nics_of_its_node(self):
        self.assert_carried_by("eth4 eth5", PP_TARGET="cpu:1")

    def test_a_port_that_is_down_is_a_warning(self):
        self.hosts[1].ip("link set eth1 down")
        self.addCleanup(self.hosts[1].wait_for_carrier, "eth1")
        self.addCleanup(self.hosts[1].ip, "link set eth1 up")
        warnings = self.assert_carried_by("eth0", PP_DEVICES="eth0,eth1").splitlines()
        self.assertEqual(len(warnings), 1, warnings)
        self.assertIn("eth1 of node2 is not used, because it is down", warnings[0])

    def test_what_the_host_lacks_fails_in_pp_open_with_what_it_has(self):
        has = "it has lo (127.0.0.1/8), admin (10.99.0.1/24), eth0 (10.1.0.1/24), eth1"
        for variables, words in [
                ({"PP_DEVICES": "eth0,eth9"}, f"'eth9', but node1 has no such interface or RDMA "
                                              f"device; {has}"),
                ({"PP_DEVICES": "192.168.0.0/16"}, f"has no address there; {has}"),
                ({"PP_DEVICES": "eth0 eth1"}, "only commas"),
                ({"PP_TARGET": "nic:mlx5_0"}, has),
                ({"PP_TARGET": "nic:eth0", "PP_DEVICES": "^eth0"}, "devices leaves that out"),
                ({"PP_TARGET": "gpu:8"}, "has no such GPU; its last is gpu:7"),
                ({"PP_TARGET": "cpu:2"}, "has no such NUMA node; its last is cpu:1"),
                ({"PP_TARGET": "socket:0"}, "cpu:NUMA")]:
            with self.subTest(variables):
                # Its peer never starts, so a failure later than pp_open would wait for it.
                result = self.hosts[0].run(STREAM, check=False, env={
                    "PP_RANK": "0", "PP_SIZE": "2", "PP_ROOT": "10.99.0.1:4000",
                    "HWLOC_XMLFILE": f"{TOPOLOGIES}/paired.xml", **variables})
                self.assertIn(words, result.stderr)
                self.assertEqual(result.returncode, 1)
