"""Several NICs on networks as they really are, with no option set."""

import os
import time

from .support import MIB, RailsTest

LARGE = f"parcel={12 * MIB}"
DROP = "table inet wall {{ chain input {{ type filter hook input priority 0; {}; }}; }}"


class Networks(RailsTest):
    def shape(self, host, *names):
        for name in names:
            host.shape(name, 200)
        return set(names)

    def test_ten_nics_fit_three_ports_and_feed_a_host_that_has_two(self):
        a, b = self.add_hosts(2)
        for index in range(2, 10):
            b.add_interface(f"eth{index}", f"10.{index % 2}.0.{10 + index}/24", f"fd00::{index}/64",
                            network=f"n{index % 2}")
        # Or any interface would answer for all of them.
        b.run(["sysctl", "net.ipv4.conf.all.arp_ignore=1", "net.ipv4.conf.all.rp_filter=0"])
        outcome = self.move([a, b], LARGE, "links=10", LARGE, LARGE, port_range="15000-15002",
                            min_stripe_size="128K")
        self.assertEqual(sum(mib > 0.1 for mib in outcome.received.values()), 10, outcome)

    def test_nics_behind_a_router_leave_by_their_own_rules(self):
        router, a, b = (self.lab.add_host(name) for name in ("router", "node1", "node2"))
        router.run(["sysctl", "net.ipv4.ip_forward=1"])
        for n, host in (1, a), (2, b):
            for index in 0, 1:
                network, prefix = f"n{n}{index}", f"10.{n}.{index}"
                router.add_interface(network, f"{prefix}.9/24", network=network)
                host.add_interface(f"eth{index}", f"{prefix}.1/24", network=network)
                host.ip(f"rule add from {prefix}.1 table 1{index}",
                        f"route add default via {prefix}.9 table 1{index}")
            host.ip(f"route add default via 10.{n}.0.9")
        both = self.shape(a, "eth0", "eth1")
        self.assertEqual(self.move([a, b], LARGE).busy(), both)

    def test_hosts_whose_only_addresses_are_on_lo(self):
        hosts = [self.lab.add_host(f"node{n}") for n in (1, 2)]
        for n, host in enumerate(hosts, 1):
            host.add_interface("eth0")
            host.ip(f"address add 10.9.0.{n}/32 dev lo", f"route add 10.9.0.{3 - n} dev eth0")
            host.addresses.append(f"10.9.0.{n}")
        self.assertEqual(self.move(hosts, f"parcel={MIB}").busy(), {"eth0"})

    def test_a_host_with_both_families_reaches_one_with_ipv6_alone(self):
        a = self.lab.add_host("node1", "fd00::1/64", "10.1.0.1/24")
        b = self.lab.add_host("node2", "fd00::2/64")
        outcome = self.move([a, a, b], f"parcel={MIB}", root="[fd00::1]:5000")
        self.assertEqual(outcome.busy(), {"eth0"})

    def test_pairs_that_lead_nowhere_are_left_out(self):
        hosts = a, b = self.add_hosts(4)
        self.shape(a, "eth1", "eth3")
        # The likeliest is silent, and another refuses as if the rank had ended.
        a.cut("eth0")
        for n, host in enumerate(hosts, 1):
            host.nft(DROP.format("iif eth2 meta l4proto tcp reject with tcp reset"))
            host.add_interface("twin", "172.20.0.1/16", network=None)
            host.add_interface("junk", f"192.168.{n}.1/24", network=None)
        outcome = self.move(hosts, LARGE, f"put={4 * MIB}", "show=failovers", root="10.1.0.1:5000")
        self.assertEqual(outcome.busy(), {"eth1", "eth3"})
        self.assertEqual((outcome.errors, outcome.counts("failovers")), ("", [0, 0]))

    def test_a_pair_that_fails_for_connect_timeout_is_not_tried_again(self):
        hosts = a, b = self.add_hosts(2)
        a.nft(DROP.format("iif eth1 meta l4proto tcp counter reject with tcp reset"))
        b.nft(DROP.format("iif eth1 tcp flags syn reject with tcp reset"))
        ranks = self.launch(hosts, LARGE, "pause", LARGE, LARGE, "pause", connect_timeout="1s")
        counts = []
        for wait in 1.1, 0:
            for rank in ranks:
                rank.expect("paused")
            counts.append(a.run(["nft", "list", "ruleset"]).stdout)
            time.sleep(wait)
            for rank in ranks:
                rank.tell()
        self.assert_exits(ranks)
        self.assertNotIn("packets 0 ", counts[0])
        self.assertEqual(*counts)

    def test_a_transfer_survives_the_reset_of_one_rail(self):
        hosts = a, b = self.add_hosts(2)
        self.shape(a, "eth0", "eth1")
        ranks = self.launch(hosts, f"parcel={2 * MIB}", "pause", LARGE, f"put={4 * MIB}")
        for rank in ranks:
            rank.expect("paused")
        for host in hosts:
            host.nft(DROP.format("iif eth1 tcp flags & rst == 0 reject with tcp reset"))
        for rank in ranks:
            rank.tell()
        self.assert_exits(ranks)

    def test_a_job_on_one_host_listens_on_loopback_alone(self):
        [host] = self.add_hosts(2, count=1)
        ranks = self.launch([host, host], LARGE, "pause", root="127.0.0.1:5000")
        for rank in ranks:
            rank.expect("paused")
        self.assertRegex(host.run(["ss", "-Htln"]).stdout,
                         r"\A(.* 127\.0\.0\.1(%lo)?:\d+ .*\n){2,}\Z")
        for rank in ranks:
            rank.tell()
        self.assert_exits(ranks)


class Mixed(RailsTest):
    def test_unlike_hosts_exchange_large_data_in_all_directions_at_once(self):
        hosts = a, b, c = self.add_hosts(2, count=3)
        for n, host in (1, a), (2, b):
            host.add_interface("eth2", f"10.2.0.{n}/24", f"fd00::{n}/64", network="n2")
        b.cut("eth1")
        command = [os.environ["PPPERF"], "-t", "allgather", "-s", "2M", "-n", "4", "-f"]
        self.assert_exits(self.start_on([*hosts, a], "10.0.0.1:5000", command, PP_TCP_STREAMS="2",
                                        PP_MIN_STRIPE_SIZE="64K", PP_PROGRESS_THREADS="1"))
        self.assertGreater(b.bytes_received()["eth2"], 2**16)
        self.assertGreater(c.bytes_sent()["eth1"], 2**16)


class ConnectTimeout(RailsTest):
    """Lane 1 has no link when the job has started."""

    def launch_and_pause(self, hosts, *steps):
        ranks = self.launch(hosts, "lane=1", "pause", *steps, lanes=2, connect_timeout="1s")
        for rank in ranks:
            rank.expect("paused")
        return ranks

    def test_a_silent_host_is_given_up_and_later_uses_get_the_same_error(self):
        hosts = self.add_hosts(2)
        sender, _ = self.launch_and_pause(hosts, "try")
        hosts[1].nft(DROP.format("tcp flags syn drop"))
        sender.tell()
        error = sender.expect("failed")
        self.assertRegex(error, r"rank 1 .* within 1s \(no answer from 10\.[01]\.0\.2:\d+")
        self.assertEqual(sender.expect("again"), error)

    def test_a_rank_that_computes_for_longer_is_waited_for(self):
        ranks = self.launch_and_pause(self.add_hosts(2), "parcel=1024")
        ranks[0].tell()
        time.sleep(2.5)
        ranks[1].tell()
        self.assert_exits(ranks)
