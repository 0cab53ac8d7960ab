"""Hosts that are out of reach, for less than peer_timeout and for more."""

import re
import signal
import time

from lab import wait_until

from .loss_support import LOSS_REPORTER, LossTest
from .support import PPRUN, LabTest


class ThreeHosts(LabTest, LossTest):
    """Two ranks on each of three hosts. Every lifeline leads to rank 0, on node1."""

    def setUp(self):
        super().setUp()
        self.hosts = self.lab.add_cluster(3)
        self.variables = {"PP_DISABLE_VERBS": "on"}

    def start_ranks(self, timeout, *steps):
        ranks = self.start_on([host for host in self.hosts for _ in range(2)], "10.1.0.1:5000",
                              [LOSS_REPORTER, "wait", *steps], PP_PEER_TIMEOUT=timeout)
        self.await_all(ranks)
        return ranks

    def resume(self, ranks):
        for rank in ranks:
            rank.tell()

    def send_signal(self, ranks, number):
        for rank in ranks:
            rank.process.send_signal(number)

    def add_rail(self):
        """Parcels take the new rail, while the lifelines begin on eth0."""
        for number, host in enumerate(self.hosts, 1):
            host.add_interface("eth1", f"10.2.0.{number}/16", network="second")
        self.variables["PP_DEVICES"] = "eth1"

    def await_connection_attempts(self, host, *which):
        wait_until(lambda: host.run(["ss", "-Ht", "state", "syn-sent", *which]).stdout, "a call")

    def assert_a_death_is_the_only_loss(self, ranks):
        """The ranks are about to pass a barrier, wait, and hear."""
        self.resume(ranks)
        self.await_all(ranks)
        ranks[-1].end()
        self.assert_lost(ranks[:-1], [len(ranks) - 1])


class Outages(ThreeHosts):
    def test_an_unreachable_host_is_lost_and_stays_lost(self):
        ranks = self.start_ranks("1s", "hear=2", "wait", "0:hear=4", "1:hear=4")
        self.hosts[0].cut()
        self.resume(ranks)
        self.await_all(ranks)
        self.hosts[0].mend()
        self.assert_lost(ranks[:2], [2, 3, 4, 5], "this host was cut off")
        self.assert_lost(ranks[2:], [0, 1], "node1, was out of reach for 1s")

    def test_an_outage_that_is_shorter_loses_nobody(self):
        ranks = self.start_ranks("19s", "barrier", "wait", "hear=1")
        self.hosts[0].cut()
        # By then the host has seen its lifelines break.
        self.await_connection_attempts(self.hosts[1])
        self.hosts[0].mend()
        self.assert_a_death_is_the_only_loss(ranks)

    def test_a_stopped_rank_and_an_outage_of_one_address_lose_nobody(self):
        self.add_rail()
        ranks = self.start_ranks("1s", "barrier", "wait", "hear=1")
        self.send_signal(ranks[:1], signal.SIGSTOP)
        self.hosts[0].cut("eth0")
        # A lifeline takes two seconds to break. Then three timeouts pass.
        time.sleep(5)
        self.send_signal(ranks[:1], signal.SIGCONT)
        self.assert_a_death_is_the_only_loss(ranks)

    def test_a_death_in_the_registration_barrier_is_named_on_every_rank(self):
        self.add_rail()
        self.hosts[0].cut("eth1")
        ranks = self.start_on(self.hosts * 2, "10.1.0.1:5000", [LOSS_REPORTER], PP_PROVIDER="tcp")
        self.await_connection_attempts(self.hosts[1], "dst", "10.2.0.1", "src", "10.2.0.2")
        ranks.pop(3).end()
        self.assert_fail(ranks, "rank 3 ")

    def test_under_pprun_the_other_hosts_run_on(self):
        for host in self.hosts[1:]:
            host.start_sshd()
        job = self.start([PPRUN, "--keep-going", "-H", "node1,node2,node3", LOSS_REPORTER,
                          "hear=1"], {"PP_PEER_TIMEOUT": "1500ms"}, self.hosts[0])
        for _ in self.hosts:
            job.expect("rank")
        self.hosts[2].cut()
        self.assert_exits([job], 1)
        self.assertEqual(re.findall(r"^lost (\d)", job.output, re.M), ["2", "2"])
        self.assertEqual(job.output.count("closed:"), 2)
        self.assertIn("lost host node3: it has stopped answering", job.errors)


class Rare(ThreeHosts):
    def test_of_two_hosts_that_cannot_reach_only_each_other_one_is_lost_to_all(self):
        # No lifeline joins them until a parcel stalls.
        ranks = self.start_ranks("1s", "3:send=5", "hear=2")
        self.hosts[2].nft("table ip cut { chain input { type filter hook input priority 0; "
                          "ip saddr 10.1.0.2 drop; }; }")
        for rank in ranks:
            rank.close_stdin()
        self.assert_exits(ranks)
        lost = [set(re.findall(r"^lost (\d)", rank.output, re.M)) for rank in ranks]
        self.assertEqual(lost[0], lost[1])
        self.assertIn(lost[0], [set("23"), set("45"), set("2345")])

    def test_a_host_that_slept_through_its_loss_disturbs_nobody(self):
        ranks = self.start_ranks("1s", "hear=2", "wait", "4:hear=4", "5:hear=4", "4:abort=7")
        self.send_signal(ranks[4:], signal.SIGSTOP)
        self.hosts[2].cut()
        self.resume(ranks)
        self.await_all(ranks[:4])
        self.hosts[2].mend()
        self.send_signal(ranks[4:], signal.SIGCONT)
        self.assert_exits(ranks[4:5], 7)
        self.assertEqual(sorted(re.findall(r"^lost (\d)", ranks[4].output, re.M)), list("0123"))
        self.assert_lost(ranks[:4], [4, 5])

    def test_hosts_that_go_down_together_are_all_lost(self):
        self.hosts += [self.lab.add_host(f"node{n}", f"10.1.0.{n}/16") for n in range(4, 7)]
        ranks = self.start_ranks("2s", "hear=8")
        for host in self.hosts[:4]:
            host.cut()
        self.assert_lost(ranks[8:], range(8), "out of reach")
        self.assert_lost(ranks[:2], range(2, 12), "cut off")

    def test_most_of_a_tree_of_three_levels_dies(self):
        size, survivors = 90, (3, 40, 41, 77, 89)
        ranks = self.start_on(self.hosts[:1] * size, "127.0.0.1:5000",
                              [LOSS_REPORTER, "wait", f"hear={size - len(survivors)}"])
        self.await_all(ranks)
        dead = [rank for rank in range(size) if rank not in survivors]
        for number in signal.SIGSTOP, signal.SIGKILL:
            self.send_signal([ranks[rank] for rank in dead], number)
        self.assert_lost([ranks[rank] for rank in survivors], dead)
