"""Jobs on networks that are partly broken, behind NAT, or cluttered with interfaces that lead
nowhere. A job runs if it can, and otherwise says why it cannot."""

import os

from bootstrap.support import JOINER, PPRUN, SEND_TO_ALL, by_hand
from lab import Lab

from .support import MIB, RailsTest

LARGE = f"parcel={8 * MIB}"
EVERY_KIND = LARGE, f"put={4 * MIB}", f"get={4 * MIB}", LARGE
# Longer than any test waits, so an error that comes only after these timeouts fails the test.
NO_TIMEOUTS = {"PP_BOOTSTRAP_TIMEOUT": "1000s", "PP_CONNECT_TIMEOUT": "1000s"}


class BlackHoles(RailsTest):
    """The hosts use jumbo frames, and the switch of one network passes only 1,500 bytes."""

    def setUp(self):
        self.lab = self.enterContext(Lab(mtu=9000))
        self.variables = {}

    def drop_large_packets(self, hosts, receivers, interface):
        for host in hosts:
            host.ip(f"link set {interface} gso_max_segs 1")
        for host in receivers:
            host.nft("table inet path { chain input { type filter hook input priority 0; "
                     f"iifname {interface} meta length > 1500 drop; }}; }}")

    def test_a_sound_second_rail_takes_over_and_a_warning_names_the_mtu(self):
        hosts = self.add_hosts(2)
        self.drop_large_packets(hosts, hosts, "eth0")
        outcome = self.move(hosts, *EVERY_KIND * 2, "show=failovers", rail_timeout="100ms")
        self.assertRegex(outcome.errors, r"eth0 is not used for rank 1, .*10\.0\.0\.[12].* MTU")
        self.assertGreater(outcome.sent["eth1"], 48)

    def test_a_stream_fails_over_while_the_peers_small_packets_keep_arriving(self):
        hosts = self.add_hosts(2)
        for host in hosts:
            host.ip("link set eth0 gso_max_segs 1")
            host.set_switch_mtu("eth0", 1500)
        command = [os.environ["PPPERF"], "-t", "am_bw", "-s", "4M", "-n", "20", "--verify"]
        ranks = self.start_on(hosts, "10.0.0.1:5000", command, PP_RAIL_TIMEOUT="100ms")
        self.assert_exits(ranks)

    def test_start_up_of_many_ranks_crosses_the_black_hole(self):
        hosts = self.add_hosts(1)
        self.drop_large_packets(hosts, hosts, "eth0")
        self.assert_one_job(self.start_on(hosts * 6, "10.0.0.1:5000",
                                          [JOINER, "join", "gather=5000"]))

    def test_with_no_other_rail_the_job_ends_and_the_error_names_the_mtu(self):
        hosts = self.add_hosts(1)
        self.drop_large_packets(hosts, hosts, "eth0")
        sender, _ = self.launch(hosts, LARGE, rail_timeout="100ms", peer_timeout="2s")
        self.assert_fail([sender], "rank 1 .*no large packet has arrived for 2s.* MTU")

    def test_the_job_ends_if_both_rails_drop_large_packets_in_one_direction(self):
        hosts = self.add_hosts(2)
        for host in hosts:
            host.ip("link set eth1 gso_max_segs 1")
        self.drop_large_packets(hosts, hosts[1:], "eth0")
        hosts[1].run(["nft", "add rule inet path input iifname eth1 meta length > 1500 drop"])
        ranks = self.launch(hosts, f"put={8 * MIB}", rail_timeout="100ms", peer_timeout="2s")
        self.assert_exits(ranks, 1)
        self.assertIn("MTU", ranks[0].errors)


class NatTest(RailsTest):
    def add_behind_nat(self, number, *addresses, published=""):
        """Hosts on a private network whose router, at 172.17.0.1, is 10.1.0.`number` on the lan."""
        router = self.lab.add_host(f"router{number}", f"10.1.0.{number}/16")
        router.add_interface("docker0", "172.17.0.1/16", network=f"p{number}")
        router.run(["sysctl", "net.ipv4.ip_forward=1"])
        router.nft("table ip nat { chain out { type nat hook postrouting priority 100; "
                   "oifname eth0 masquerade; }; "
                   f"chain in {{ type nat hook prerouting priority -100; {published} }}; }}")
        hosts = [self.lab.add_host(f"box{number}-{index}") for index in range(len(addresses))]
        for host, address in zip(hosts, addresses):
            host.add_interface("eth0", f"{address}/16", network=f"p{number}")
            host.ip("route add default via 172.17.0.1")
        return hosts


class Nat(NatTest):
    def setUp(self):
        super().setUp()
        [self.public] = self.lab.add_cluster(1)
        self.private = self.add_behind_nat(101, "172.17.0.2", "172.17.0.3")

    def test_a_rank_that_cannot_be_called_is_sent_to_on_a_lane_that_it_has_not_used(self):
        self.move([self.public, self.private[0]], *EVERY_KIND, "lane=1", LARGE, lanes=2)

    def test_it_works_where_calls_to_the_private_address_are_refused(self):
        self.public.add_interface("docker0", "172.17.0.1/16", network="own")
        self.lab.add_host("stranger").add_interface("eth0", "172.17.0.2/16", network="own")
        self.move([self.public, self.private[0]], *EVERY_KIND)

    def test_a_link_that_only_the_public_end_sees_break_is_made_again(self):
        ranks = self.launch([self.public, self.private[0]], LARGE, "pause", LARGE,
                            "show=failovers")
        for rank in ranks:
            rank.expect("paused")
        self.public.nft("table inet wall { chain output { type filter hook output priority 0; "
                        "tcp flags rst drop; }; }")
        self.public.run(["ss", "--kill", "--tcp", "state", "established", "sport != :5000"])
        self.public.nft("")
        for rank in ranks:
            rank.tell()
        self.assert_exits(ranks)
        self.assertGreater(int(ranks[0].output.split()[-1]), 0)

    def test_ranks_behind_nat_that_arrive_first_do_not_become_parents_of_the_others(self):
        other = self.lab.add_host("node2", "10.1.0.2/16")
        hosts = [self.public, *self.private * 5, other, other]
        self.assert_one_job(self.start_on(hosts, "10.1.0.1:5000"))


class Interfaces(RailsTest):
    def add_guests(self, host, number, count):
        """Interfaces that lead only to this host's own guests."""
        host.ip(*(command for n in range(count) for command in (
            f"link add tap{n} up type veth peer name guest{n}", f"link set guest{n} up",
            f"address add 192.{number}.{n}.1/24 dev tap{n}")))

    def add_hypervisors(self, guests):
        hosts = [self.lab.add_host(f"node{n}") for n in (1, 2)]
        for n, host in enumerate(hosts, 1):
            self.add_guests(host, n, guests)
            host.add_interface("uplink", f"10.9.0.{n}/24")
        return hosts

    def test_an_uplink_named_like_a_bridge_for_containers_is_used(self):
        hosts = [self.lab.add_host(f"node{n}") for n in (1, 2)]
        for n, host in enumerate(hosts, 1):
            host.add_interface("br-ex", f"10.9.0.{n}/24")
            host.add_interface("usb0", "169.254.3.1/24", network=f"bmc{n}")
            host.add_interface("docker0", "172.17.0.1/16", network=f"containers{n}")
        outcome = self.move(hosts, LARGE, log="info")
        self.assertEqual(outcome.busy(), {"br-ex"})
        self.assertIn("docker0 is not used, because it is a bridge", outcome.errors)

    def test_the_uplink_is_found_behind_more_interfaces_than_a_rank_has_rails(self):
        outcome = self.move(self.add_hypervisors(40), LARGE)
        self.assertEqual((outcome.busy(), outcome.errors), ({"uplink"}, ""))

    def test_ranks_reach_parents_on_a_host_with_more_addresses_than_a_contact_holds(self):
        a, b = self.add_hypervisors(12)
        b.start_sshd()
        self.assert_one_job([self.start([PPRUN, "-H", "node1:10,node2:2", JOINER, "join"],
                                        host=a)], 12)

    def test_the_root_is_found_at_the_end_of_a_long_list(self):
        hosts = self.lab.add_cluster(2)
        root = "".join(f"192.168.{n}.1:5000," for n in range(100)) + "10.1.0.1:5000"
        self.assert_one_job(self.start_on(hosts, root))

    def test_a_root_whose_record_lacks_the_uplink_is_found_by_its_name(self):
        hosts = self.add_hypervisors(12)
        ranks = [self.start([JOINER, f"adopt={rank}/2"], host=host)
                 for rank, host in enumerate(hosts)]
        records = b"".join(bytes.fromhex(rank.expect("exchange")) for rank in ranks)
        for rank in ranks:
            rank.tell(records)
        self.assert_one_job(ranks)

    def test_routed_uplinks_connect_although_each_has_the_name_of_the_others_dead_end(self):
        router, *hosts = (self.lab.add_host(name) for name in ("router", "node1", "node2"))
        router.run(["sysctl", "net.ipv4.ip_forward=1"])
        for n, host in enumerate(hosts, 1):
            router.add_interface(f"n{n}", f"10.{n}.0.9/24", network=f"n{n}")
            host.add_interface(f"eth{n}", f"10.{n}.0.1/24", network=f"n{n}")
            host.add_interface(f"eth{3 - n}", f"192.168.{n}.1/24", network=f"end{n}")
            host.ip(f"route add 10.0.0.0/8 via 10.{n}.0.9")
        self.assertEqual(self.move(hosts, "lane=1", LARGE, lanes=2).busy(), {"eth1"})
        self.assertEqual(self.move(hosts[::-1], "lane=1", LARGE, lanes=2).busy(), {"eth2"})


class Causes(NatTest):
    def test_loopback_is_down(self):
        host = self.lab.add_host("node1", "10.1.0.1/16")
        host.ip("link set lo down", "route add default dev eth0")
        self.assert_fail([self.start([PPRUN, "-n", "2", SEND_TO_ALL], NO_TIMEOUTS, host)],
                         "ip link set lo up")
        self.assert_fail(self.start_on([host] * 2, "127.0.0.1:5000", **NO_TIMEOUTS),
                         "ip link set lo up")
        self.assert_fail(self.start_on([host] * 2, "node1:5000", **NO_TIMEOUTS)[1:],
                         "ip link set lo up")

    def test_hosts_have_only_link_local_addresses(self):
        hosts = [self.lab.add_host(f"node{n}", f"fe80::{n}/64") for n in (1, 2)]
        only = "has only link-local addresses; .* give each host"
        self.assert_fail(self.start_on(hosts, "[fe80::1%eth0]:5000", **NO_TIMEOUTS), only)
        # The login to node2 never completes.
        self.assert_fail([self.start([PPRUN, "-H", "node1,node2", "--rsh", "sleep 1000;:",
                                      SEND_TO_ALL], NO_TIMEOUTS, hosts[0])], only)
        env = by_hand(1, 2, "10.1.0.1:5000", **NO_TIMEOUTS)
        self.assert_fail([self.start([SEND_TO_ALL], env, hosts[1])], only)

    def test_ranks_of_one_host_need_no_other_address_than_a_link_local_one(self):
        host = self.lab.add_host("node1", "fe80::1/64")
        self.assert_one_job(self.start_on([host] * 2, "[fe80::1%eth0]:5000"))

    def test_the_roots_link_local_address_names_no_interface(self):
        [host] = self.lab.add_cluster(1)
        env = by_hand(1, 2, "[fe80::1]:5000", **NO_TIMEOUTS)
        self.assert_fail([self.start([SEND_TO_ALL], env, host)], "needs its interface")

    def test_two_containers_have_the_same_address(self):
        published = "iifname eth0 tcp dport 5000 dnat to 172.17.0.2;"
        [a], [b] = (self.add_behind_nat(n, "172.17.0.2", published=published) for n in (101, 102))
        same = r"rank \d on box10.-0 and rank \d on box10.-0 have the same address, 172\.17\.0\.2"
        self.assert_fail(self.start_on([a, b], "10.1.0.101:5000", **NO_TIMEOUTS), same)
        [public] = self.lab.add_cluster(1)
        self.assert_fail(self.start_on([public, a, b], "10.1.0.1:5000", **NO_TIMEOUTS), same)

    def test_two_ranks_are_behind_different_routers(self):
        [public] = self.lab.add_cluster(1)
        hosts = [public, *self.add_behind_nat(101, "172.17.0.2"),
                 *self.add_behind_nat(102, "172.17.0.3")]
        ranks = self.start_on(hosts, "10.1.0.1:5000", PP_CONNECT_TIMEOUT="1s")
        self.assertTrue(any([rank.finish() for rank in ranks]))
        self.assertIn("That rank is behind NAT", "".join(rank.errors for rank in ranks))
