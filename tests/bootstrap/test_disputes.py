"""When a rank gives up on another that still runs, every rank comes to the same verdict."""

import signal

from .loss_support import LOSS_REPORTER, LossTest
from .support import LabTest, by_hand


class DisputeTest(LossTest):
    def assert_only_loss(self, ranks, expelled):
        """The others lose that rank alone, and it loses them all."""
        others = [rank for rank in range(len(ranks)) if rank != expelled]
        ranks[expelled].tell()
        self.assert_lost([ranks[rank] for rank in others], [expelled])
        self.assert_lost([ranks[expelled]], others)


class OnOneHost(DisputeTest):
    """Start-up makes no link between ranks 3 and 5."""

    def start_ranks(self, *steps):
        root = self.new_root()
        ranks = [self.start([LOSS_REPORTER, "wait", *steps], by_hand(rank, 6, root))
                 for rank in range(6)]
        self.await_all(ranks)
        return ranks

    def test_a_rank_that_runs_out_of_descriptors_is_the_one_expelled(self):
        self.assert_only_loss(self.start_ranks("3:starve=5", "hear=1", "3:hear=5"), 3)

    def test_a_rank_that_closes_during_a_dispute_expels_nobody_else(self):
        self.assert_only_loss(self.start_ranks("3:starve=5"), 3)


class BehindFirewalls(LabTest, DisputeTest):
    """Two ranks on each of three hosts. Lifelines take eth0, and parcels eth1. Start-up makes no
    link between rank 3 or 5 and another host."""

    def start_ranks(self, *steps):
        self.hosts = self.lab.add_cluster(3)
        for number, host in enumerate(self.hosts, 1):
            host.add_interface("eth1", f"10.2.0.{number}/16", network="second")
        ranks = self.start_on([host for host in self.hosts for _ in range(2)], "10.1.0.1:5000",
                              [LOSS_REPORTER, "wait", *steps], PP_DEVICES="eth1",
                              PP_DISABLE_VERBS="on", PP_PEER_TIMEOUT="19s")
        self.await_all(ranks)
        return ranks

    def refuse(self, host, sources):
        """Links that are up stay so."""
        host.nft("table ip cut { chain input { type filter hook input priority 0; "
                 f"ip saddr {sources} tcp flags syn reject with tcp reset; }}; }}")

    def await_verdict_and_heal(self, ranks):
        """Closing makes new links, which are not to fail."""
        for rank in ranks:
            rank.tell()
        self.await_all(ranks)
        for host in self.hosts:
            host.nft("")

    def test_of_two_ranks_that_cannot_link_the_higher_is_expelled(self):
        ranks = self.start_ranks("3:send=5", "hear=1", "5:hear=5", "wait")
        self.refuse(self.hosts[2], "10.2.0.2")
        self.await_verdict_and_heal(ranks)
        self.assert_only_loss(ranks, 5)
        self.assertRegex(ranks[1].output, "lost 5: .* it and another rank could not keep a link")
        self.assertIn("the job has gone on without this rank", ranks[5].output)

    def test_a_rank_that_reaches_nobody_is_expelled_alone(self):
        ranks = self.start_ranks("1:send=3", "1:send=5", "hear=1", "1:hear=5", "wait")
        for host in self.hosts[1:]:
            self.refuse(host, "10.2.0.1")
        self.await_verdict_and_heal(ranks)
        self.assert_only_loss(ranks, 1)

    def test_a_stopped_rank_does_not_delay_a_dispute(self):
        ranks = self.start_ranks("5:send=3", "hear=1", "3:hear=5", "wait")
        self.refuse(self.hosts[1], "10.2.0.3")
        ranks[3].process.send_signal(signal.SIGSTOP)
        self.await_verdict_and_heal(ranks[:3] + ranks[4:])
        ranks[3].process.send_signal(signal.SIGCONT)
        self.assert_only_loss(ranks, 3)
