"""Mixed traffic on tcp between two hosts, while their rails fail. The program keeps the ledger."""

import os

from rails.support import PORTS, RailsTest

from .faults import FAULTS, OUT

OUTAGE = os.environ["OUTAGE"]


class OutageTest(RailsTest):
    def failovers(self, hosts, *steps, kib=512, **settings):
        """Runs a job that must see no error."""
        settings = {"provider": "tcp", "min_stripe_size": "64K", **settings}
        ranks = self.start_on(hosts, f"{hosts[0].addresses[0]}:{next(PORTS)}",
                              [OUTAGE, str(kib), *steps],
                              **{f"PP_{key.upper()}": value for key, value in settings.items()})
        self.assert_exits(ranks)
        self.assertEqual([rank.errors for rank in ranks], ["", ""])
        return int(ranks[0].output.split()[1])

    def flap(self, count):
        faults = list(FAULTS.values())
        steps = [step for flap in range(count)
                 for step in faults[flap % len(faults)].steps(flap // len(faults) % 2)]
        self.assertGreaterEqual(
            self.failovers(self.add_hosts(2), *steps, rail_timeout="40ms", tcp_streams="2"), count)


class Outages(OutageTest):
    def test_either_rail_fails_in_each_way_and_is_used_again(self):
        hosts = self.add_hosts(2)
        for name, fault in FAULTS.items():
            with self.subTest(name):
                self.assertGreaterEqual(
                    self.failovers(hosts, *fault.steps(0), *fault.steps(1), rail_timeout="200ms"),
                    2)

    def test_what_a_dead_link_held_up_touches_no_buffer_when_it_comes_back(self):
        # The closed sockets still hold their stripes, and send them once they are let out.
        hosts = self.add_hosts(2)
        held_up = "ss -Htn state fin-wait-1 state closing state last-ack dst 10.1.0.2 | grep -q ."
        steps = ["rounds=1", "rises=rma_bytes:eth1", "0:" + OUT.begin.format(1), "rises=failovers",
                 "rounds=8", "0:" + OUT.end.format(1),
                 f"0:while {held_up}; do sleep 0.1; done", "rounds=8"]
        self.assertGreater(self.failovers(hosts, *steps, rail_timeout="200ms"), 0)

    def test_an_outage_of_the_only_rail_is_ridden_out(self):
        hosts = self.add_hosts(1)
        for name in "is set down", "drops both ways":
            begin, end = (command.format(0) for command in FAULTS[name])
            with self.subTest(name):
                self.failovers(hosts, "rounds=3", f"0:{begin}; sleep 2; {end}", "rounds=3",
                               rail_timeout="50ms", connect_timeout="1s", peer_timeout="60s")

    def test_a_rank_that_is_stopped_costs_no_link(self):
        stop = "1:kill -STOP $PPID; sleep 2; kill -CONT $PPID"
        self.assertEqual(self.failovers(self.add_hosts(2), "rounds=2", stop, "rounds=2", kib=4096),
                         0)

    def test_a_slow_rail_is_not_taken_for_a_dead_one(self):
        # A probe waits behind a stripe for over a second there, while the other rail answers.
        hosts = self.add_hosts(2)
        for host in hosts:
            host.run("tc qdisc add dev eth1 root tbf rate 3mbit burst 8k limit 8m".split())
        self.assertEqual(self.failovers(hosts, "rounds=1", "rises=rma_bytes:eth1", kib=1024,
                                        min_stripe_size="512K"), 0)

    def test_a_few_flaps_lose_nothing(self):
        self.flap(8)


class Connected(RailsTest):
    """The first host has the client, and the second its server."""

    def connect(self, hosts, *steps, **settings):
        settings = {"min_stripe_size": "64K", "service_secret": "shared", "rail_timeout": "200ms",
                    **settings}
        env = {f"PP_{key.upper()}": value for key, value in settings.items()}
        addresses = ",".join(f"{address}:5000" for address in hosts[1].addresses)
        return [self.start([OUTAGE, "512", f"connect={addresses}", *steps], env, hosts[0]),
                self.start([OUTAGE, "512", "listen=:5000"], env, hosts[1])]

    def test_both_rails_carry_stripes_and_either_may_fail(self):
        hosts = self.add_hosts(2)
        steps = [step for rail in (0, 1) for step in FAULTS["drops both ways"].steps(rail)]
        for provider in "auto", "ofi:tcp;ofi_rxm":
            with self.subTest(provider):
                self.assert_exits(self.connect(hosts, *steps, provider=provider))

    def test_the_session_moves_to_another_rail_and_outlasts_peer_timeout(self):
        steps = ["rounds=1", "0:" + FAULTS["drops both ways"].begin.format(0) + "; sleep 7",
                 "rounds=3"]
        self.assert_exits(self.connect(self.add_hosts(2), *steps, peer_timeout="6s"))

    def test_both_ends_notice_that_the_only_rail_is_gone(self):
        client, server = self.connect(self.add_hosts(1), "rounds=1",
                                      "0:ip link set eth0 down", "rounds=9", peer_timeout="1s")
        self.assert_exits([server])
        self.assertEqual(client.finish(), 1)
        self.assertIn("peer 1 is lost", client.errors)


class Rxm(OutageTest):
    def test_either_rail_fails_and_is_used_again(self):
        hosts = self.add_hosts(2)
        for name in "is set down", "drops both ways":
            with self.subTest(name):
                steps = *FAULTS[name].steps(0), *FAULTS[name].steps(1)
                self.assertGreaterEqual(
                    self.failovers(hosts, *steps, provider="ofi:tcp;ofi_rxm", rail_timeout="200ms"),
                    2)


class Soak(OutageTest):
    def test_a_hundred_flaps_lose_nothing(self):
        self.flap(100)
