"""Whole jobs on networks as they really are, with no option set. They have more ranks than the
root has children, so ranks must reach each other's addresses too, and not only the root's."""

import sys
import time

from lab import wait_until

from .support import SEND_TO_ALL, JOINER, PPRUN, LabTest, by_hand

FIREWALL = """table inet wall { chain input { type filter hook input priority 0; policy drop;
    iif lo accept; ct state established,related accept;
    tcp dport { 22, 15000-15099 } accept; }; }"""

# Prints the first label of each name whose IPv4 address is asked for. It knows no name, and says so
# unless that label starts with "slow".
NAME_SERVER = r"""
import socket
server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 53))
print("ready", flush=True)
while True:
    query, client = server.recvfrom(512)
    label = query[13:13 + query[12]].decode()
    if query.endswith(b"\0\1\0\1"):
        print(label, flush=True)
    if not label.startswith("slow"):
        server.sendto(query[:2] + b"\x81\x83" + query[4:], client)
"""


class Networks(LabTest):
    def assert_job_runs(self, hosts, root="node1:5000", **more):
        """Rank 0's host gets no other rank, so that parents in the tree are remote."""
        self.assert_one_job(self.start_on([hosts[0], *(hosts[1:] * 12)[:12]], root, **more))

    def test_ranks_on_one_host_use_shm_and_the_others_tcp(self):
        a, b = self.lab.add_cluster(2)
        ranks = self.start_on([a, a, b, b], "node1:5000")
        self.assert_one_job(ranks)
        self.assertEqual([rank.output.split(" by ")[1].strip() for rank in ranks],
                         ["self shm tcp tcp", "shm self tcp tcp",
                          "tcp tcp self shm", "tcp tcp shm self"])

    def test_every_host_has_a_docker0_with_the_same_address(self):
        hosts = [self.lab.add_host(f"node{n}") for n in (1, 2, 3, 4)]
        for n, host in enumerate(hosts, 1):
            host.add_interface("docker0", "172.17.0.1/16", network=None)
            host.add_interface("eth0", f"10.1.0.{n}/16")
        self.assert_job_runs(hosts, "172.17.0.1:5000,10.1.0.1:5000")

    def test_another_job_at_the_same_docker0_and_port_is_not_taken_for_ours(self):
        a, b = self.lab.add_cluster(2)
        for host in a, b:
            host.add_interface("docker0", "172.17.0.1/16", network=None)
        root = "172.17.0.1:5000,10.1.0.1:5000"
        other = self.start([SEND_TO_ALL], by_hand(0, 2, "node2:5000", PP_SECRET="other"), b)
        ours = self.start([SEND_TO_ALL], by_hand(1, 2, root), b)
        time.sleep(3)  # The fault to survive: only the other job's root answers, for a long while.
        self.assert_one_job([self.start([SEND_TO_ALL], by_hand(0, 2, root), a), ours])
        self.assert_one_job(
            [other, self.start([SEND_TO_ALL], by_hand(1, 2, "node2:5000", PP_SECRET="other"), a)])

    def test_a_hosts_own_name_resolves_to_127_0_1_1(self):
        hosts = self.lab.add_cluster(3)
        for host in hosts:
            host.set_etc_hosts("".join(
                f"{'127.0.1.1' if other is host else other.addresses[0]} {other.name}\n"
                for other in hosts))
        self.assert_one_job(self.start_on(hosts * 5, "node1:5000"))

    def test_ipv6_only(self):
        hosts = [self.lab.add_host(f"node{n}", f"fd00::{n}/64") for n in (1, 2, 3)]
        for host in hosts:
            host.ip("address delete 127.0.0.1/8 dev lo")
        self.assert_job_runs(hosts)
        self.assert_one_job(self.start_on(hosts * 2, "[fd00::1]:5000", PP_PROVIDER="tcp"))

    def test_loopback_only(self):
        host = self.lab.add_host("node1")
        self.assert_job_runs([host, host])
        self.assert_one_job(self.start_on([host] * 3, "localhost:5000", PP_PROVIDER="tcp"))

    def test_interfaces_come_in_a_different_order_and_some_lead_nowhere(self):
        hosts = [self.lab.add_host(f"node{n}") for n in (1, 2, 3)]
        for n, host in enumerate(hosts, 1):
            # The island's subnet looks shared, but each host has a switch of its own.
            networks = [(f"192.168.0.{n}/24", f"island{n}"), (f"10.1.0.{n}/16", "lan")]
            for index, (address, network) in enumerate(networks[::1 if n % 2 else -1]):
                host.add_interface(f"eth{index}", address, network=network)
        self.assert_job_runs(hosts, "192.168.0.1:5000,10.1.0.1:5000")

    def test_rank_0_or_its_name_comes_up_10_s_late(self):
        a, b, nameless, cut_off = self.lab.add_cluster(4)
        nameless.set_etc_hosts("")
        cut_off.cut()
        late_rank = [self.start([SEND_TO_ALL], by_hand(1, 2, "node1:5000"), b)]
        late_name = self.start_on([a, nameless], "node1:5001")
        late_host = self.start_on([cut_off, b], "node4:5002")
        time.sleep(10)
        late_rank.append(self.start([SEND_TO_ALL], by_hand(0, 2, "node1:5000"), a))
        nameless.set_etc_hosts("10.1.0.1 node1\n")
        cut_off.mend()
        for job in late_rank, late_name, late_host:
            self.assert_one_job(job)

    def test_a_name_that_never_resolves_is_reported(self):
        [host] = self.lab.add_cluster(1)
        env = by_hand(1, 2, "typo:5000", PP_BOOTSTRAP_TIMEOUT="1s")
        self.assert_fail([self.start([JOINER, "join"], env, host)],
                         "rank 0 did not answer at typo:5000 .*looking up its name")

    def test_eight_jobs_start_at_once_on_one_host_and_again_straight_away(self):
        [host] = self.lab.add_cluster(1)
        for env in {}, {}, {"PP_PORT_RANGE": "15000-15059"}, {"PP_PORT_RANGE": "15000-15059"}:
            jobs = [self.start([PPRUN, "-n", "4", SEND_TO_ALL], env, host) for _ in range(8)]
            for job in jobs:
                self.assert_one_job([job], 4)

    def test_a_root_port_can_be_used_again_straight_away(self):
        hosts = self.lab.add_cluster(2)
        for _ in range(3):
            self.assert_one_job(self.start_on(hosts * 6, "node1:5000", [JOINER, "join"]))

    def test_hosts_with_no_shared_home_are_told_to_set_the_secret(self):
        a, b = self.lab.add_cluster(2)
        self.start([SEND_TO_ALL], by_hand(0, 2, "node1:5000"), a)
        rank = self.start([SEND_TO_ALL],
                          by_hand(1, 2, "node1:5000", XDG_CONFIG_HOME="/run/config"), b)
        self.assert_fail([rank], "set PP_SECRET .* no shared home")


class Names(LabTest):
    def names_asked(self, root):
        """By a rank that gives up after 1 s."""
        host = self.lab.add_host("node1", "10.1.0.1/16")
        server = self.start([sys.executable, "-c", NAME_SERVER], host=host)
        server.expect("ready")
        env = by_hand(1, 2, root, PP_BOOTSTRAP_TIMEOUT="1s", RES_OPTIONS="timeout:2 attempts:1")
        self.assert_fail([self.start([JOINER, "join"], env, host)], "looking up its name")
        host.run(["getent", "ahostsv4", "end.test."], check=False)
        server.expect("end")
        return server.output.split()[1:-1]

    def test_a_name_with_several_ports_is_looked_up_once_a_round(self):
        asked = self.names_asked("one.test.:5000,one.test.:5001,two.test.:5000,one.test.:5002")
        self.assertEqual(asked[:2], ["one", "two"])
        self.assertLessEqual(asked.count("one"), asked.count("two") + 1)

    def test_no_look_up_starts_after_the_timeout(self):
        self.assertEqual(self.names_asked("slow1.test.:5000,slow2.test.:5000"), ["slow1"])


class Firewall(LabTest):
    def setUp(self):
        super().setUp()
        self.hosts = self.lab.add_cluster(3, sshd=True)
        for host in self.hosts:
            host.nft(FIREWALL)

    def pprun(self, *before, **env):
        return self.start([PPRUN, "-H", "node1:4,node2:4,node3:4", *before, SEND_TO_ALL], env,
                          self.hosts[0])

    def test_with_port_range_the_job_runs(self):
        self.assert_one_job([self.pprun(PP_PORT_RANGE="15000-15099")], 12)
        self.assert_one_job(self.start_on(self.hosts * 4, "node1:15000",
                                          PP_PORT_RANGE="15000-15099"))

    def test_without_it_the_error_names_the_roots_host_and_port(self):
        ranks = self.start_on(self.hosts[:2], "node1:5000", PP_BOOTSTRAP_TIMEOUT="1s")
        self.assert_fail(ranks, "node1:5000 .*PP_PORT_RANGE")
        # For the ranks alone: pprun would bound its logins by it too.
        self.assert_fail([self.pprun("env", "PP_BOOTSTRAP_TIMEOUT=2s")],
                         r"(node1|10\.1\.0\.1):\d+.*PP_PORT_RANGE")

    def test_with_only_the_root_open_the_error_names_another_ranks_host_and_port(self):
        a, b, c = self.hosts
        first = [self.start([JOINER, "join"], by_hand(rank, 11, "node1:15000"), b if rank else a)
                 for rank in range(9)]
        # A rank listens, asks for its position, and only then sleeps.
        wait_until(lambda: b.run(["ss", "-Htlp"]).stdout.count("joiner") == 8, "eight ranks")
        wait_until(lambda: all(each.state == "S" for each in b.processes()), "them to ask")
        env = by_hand(9, 11, "node1:15000", PP_BOOTSTRAP_TIMEOUT="2s")
        self.assert_fail([self.start([JOINER, "join"], env, c)],
                         r"rank \d on node2 did not answer at 10\.1\.0\.2:\d+.*PP_PORT_RANGE")
        self.assert_exits(first, 1)

    def test_with_only_the_root_open_the_error_names_a_links_host_and_port(self):
        ranks = self.start_on(self.hosts[:2], "node1:15000", PP_CONNECT_TIMEOUT="1s")
        self.assert_exits(ranks, 1)
        self.assertRegex("".join(rank.errors for rank in ranks), r"10\.1\.0\.[12]:\d+")
