"""What the settings of striping do to the bytes on each interface, and to the counters."""

from devices.sysfs import Sysfs

from .support import MIB, RailsTest

ALL = {"eth0", "eth1", "eth2", "eth3"}
LARGE = f"parcel={16 * MIB}"


class FourRails(RailsTest):
    def setUp(self):
        super().setUp()
        self.hosts = self.add_hosts(4)
        # So that the wire is what limits a rail, however loaded the machine is.
        for name in ALL:
            self.hosts[0].shape(name, 200)

    def test_parcels_puts_gets_and_signals_use_every_rail(self):
        for verb in "parcel", "put", "get", "signal":
            with self.subTest(verb):
                outcome = self.move(self.hosts, f"{verb}={16 * MIB}", "show=rma_bytes:eth3")
                self.assertEqual(outcome.busy(), ALL)
                counted = max(outcome.counts("rma_bytes:eth3")) / 2**20
                self.assertAlmostEqual(counted, outcome.sent["eth3"], delta=0.4 + counted / 5)
                self.assertEqual(outcome.errors, "")

    def test_links_are_made_only_when_bulk_data_needs_them(self):
        small = self.move(self.hosts, "parcel=1", "parcel=600", "show=links", tcp_streams=3)
        # A search that is slow to be answered may be won by another pair, as the first comes up.
        self.assertLessEqual(max(small.counts("links")), 2)
        large = self.move(self.hosts, LARGE, "links=12", "show=links", tcp_streams=3)
        self.assertEqual(large.counts("links"), [12, 12])

    def test_max_nics_per_buffer(self):
        for affinity, expected in (("match_name", {"eth0", "eth1"}),
                                   ("groups:eth0,eth1|eth2,eth3", {"eth0", "eth2"})):
            outcome = self.move(self.hosts, f"parcel={MIB}", "links=2", f"parcel={4 * MIB}",
                                peer_affinity=affinity, max_nics_per_buffer=2)
            self.assertEqual(outcome.busy(), expected)
        # The sender's own limit holds, although the receiver cuts the stripes.
        one = {"each": [{"max_nics_per_buffer": 1}, {}]}
        self.assertEqual(len(self.move(self.hosts, f"parcel={2 * MIB}", **one).busy()), 1)
        self.assertGreater(len(self.move(self.hosts, *["parcel=512"] * 16, **one).busy()), 1)


class UnequalRails(RailsTest):
    def test_the_faster_takes_more_whichever_comes_first(self):
        hosts = self.add_hosts(2)
        for verb, fast, slow in ("parcel", "eth0", "eth1"), ("put", "eth1", "eth0"):
            hosts[0].shape(fast, 120)
            hosts[0].shape(slow, 30)
            outcome = self.move(hosts, f"{verb}={12 * MIB}", min_stripe_size="256K")
            self.assertEqual(outcome.busy(), {fast, slow})
            self.assertGreater(outcome.sent[fast], 2 * outcome.sent[slow])


class OneRail(RailsTest):
    def test_settings_decide_the_stripes_and_links(self):
        hosts = self.add_hosts(1)
        for size, settings, stripes, links in (
                (8 * MIB, {}, 1, 1),
                (8 * MIB, {"max_chunk_size": "1M"}, 8, 1),
                (MIB, {"max_chunk_size": "64K"}, 16, 1),
                (8 * MIB, {"tcp_streams": 4}, 4, 4),
                (8 * MIB, {"each": [{"tcp_streams": 4}, {}]}, 4, 4),
                (8 * MIB, {"tcp_streams": 4, "min_stripe_size": "4M"}, 2, 4),
                (1000, {"tcp_streams": 4}, 1, 1)):
            with self.subTest(size=size, **settings):
                outcome = self.move(hosts, f"parcel={size}", "show=stripes", f"links={links}",
                                    "show=links", **settings)
                self.assertEqual(outcome.counts("stripes"), [0, stripes])
                self.assertEqual(outcome.counts("links"), [links] * 2)

    def test_each_stream_is_a_socket_that_carries_its_share(self):
        hosts = self.add_hosts(1)
        ranks = self.launch(hosts, *[f"parcel={4 * MIB}"] * 4, "pause", tcp_streams=4)
        for rank in ranks:
            rank.expect("paused")
        sockets = hosts[1].run(["ss", "-Hti"]).stdout.split()
        received = [int(word.split(":")[1]) for word in sockets if "bytes_received:" in word]
        self.assertEqual(len([size for size in received if size >= 2**20]), 4, received)
        for rank in ranks:
            rank.tell()
        self.assert_exits(ranks)


class Affinity(RailsTest):
    def setUp(self):
        """The names are crossed on the first two networks, and agree on the third."""
        super().setUp()
        self.hosts = [self.lab.add_host(f"node{n}") for n in (1, 2)]
        for n, names in (1, ("left", "right", "same")), (2, ("right", "left", "same")):
            for index, name in enumerate(names):
                self.hosts[n - 1].add_interface(name, f"10.{index}.0.{n}/24", network=f"n{index}")
                self.hosts[n - 1].shape(name, 400)

    def test_any_pairs_by_subnet_and_groups_only_within_one(self):
        self.assertEqual(self.move(self.hosts, LARGE).busy(), {"left", "right", "same"})
        outcome = self.move(self.hosts, LARGE, peer_affinity="groups:left,right")
        self.assertEqual(outcome.busy(), {"left", "right"})

    def test_match_name_leaves_out_a_nic_with_no_namesake(self):
        each = [{"devices": "left,same"}, {"devices": "right,same"}]
        self.assertEqual(self.move(self.hosts, LARGE, each=each).busy(), {"left", "same"})
        outcome = self.move(self.hosts, LARGE, each=each, peer_affinity="match_name")
        self.assertEqual(outcome.busy(), {"same"})

    def test_ranks_with_no_pair_fail_at_start(self):
        ranks = self.launch(self.hosts, each=[{"devices": "left"}, {"devices": "right"}],
                            peer_affinity="match_name")
        self.assert_fail(ranks, r"rank 0 \(provider=tcp, peer_affinity=match_name\) and rank 1")

    def test_bad_groups_fail_in_pp_open(self):
        for value, message in (("groups:left|", "must be any, match_name"),
                               ("groups:left,same|same", "names same twice"),
                               ("groups:left|absent", "no device of group 2")):
            self.assert_fail(self.launch(self.hosts[:1], peer_affinity=value), message)


class Bond(RailsTest):
    def test_a_bond_at_either_end_gets_a_link_for_each_port_that_it_spreads_over(self):
        hosts = self.add_hosts(1)
        sysfs = Sysfs(hosts[1])
        members = {"m0": "active", "m1": "active", "m2": "active", "m3": "backup"}
        for name in members:
            sysfs.interface(name)
        sysfs.bond("eth0", mode="802.3ad", members=members)
        outcome = self.move(hosts, LARGE, "links=3", "show=links")
        self.assertEqual(outcome.counts("links"), [3, 3])
