"""A network partition that lasts for peer_timeout and then heals leaves each side whole."""

from lab import wait_until

from .loss_support import LOSS_REPORTER, LossTest
from .support import LabTest, by_hand


class PartitionTest(LabTest, LossTest):
    """The first half of the hosts, and so of the ranks, is the near side."""

    def start_ranks(self, near_timeout, far_timeout, hosts=4, ranks_each=1):
        """The side with the shorter timeout comes to its verdicts first."""
        self.hosts = self.lab.add_cluster(hosts)
        self.near, self.far = self.hosts[:hosts // 2], self.hosts[hosts // 2:]
        size = hosts * ranks_each
        self.ranks = []
        for rank in range(size):
            timeout = near_timeout if rank < size // 2 else far_timeout
            self.ranks.append(self.start(
                [LOSS_REPORTER, "wait", f"hear={size // 2}", "wait"],
                by_hand(rank, size, "10.1.0.1:5000", PP_PEER_TIMEOUT=timeout,
                        PP_DISABLE_VERBS="on"), self.hosts[rank // ranks_each]))
        self.await_all(self.ranks)
        for rank in self.ranks:
            rank.tell()

    def cut_off(self, hosts):
        near = ", ".join(host.addresses[0] for host in self.near)
        for host in hosts:
            host.nft("table ip cut { chain input { type filter hook input priority 0; "
                     f"ip saddr {{ {near} }} drop; }}; "
                     "chain output { type filter hook postrouting priority 0; "
                     f"ip daddr {{ {near} }} drop; }}; }}")

    def heal_and_assert_sides_are_whole(self):
        for host in self.far:
            host.nft("")
        self.await_all(self.ranks)
        size = len(self.ranks)
        self.assert_lost(self.ranks[:size // 2], range(size // 2, size))
        self.assert_lost(self.ranks[size // 2:], range(size // 2))


class Partitions(PartitionTest):
    def test_hosts_that_are_told_of_their_loss_keep_each_other(self):
        self.start_ranks("1s", "19s")
        self.cut_off(self.far)
        for _ in self.far:
            self.ranks[0].expect("lost")
        self.heal_and_assert_sides_are_whole()
        self.assertIn("were cut off from each other", self.ranks[3].output)


class Rare(PartitionTest):
    def test_a_host_that_nobody_has_lost_yet_stays_with_its_side(self):
        self.start_ranks("3s", "19s")
        self.cut_off(self.far[:1])
        wait_until(lambda: self.near[0].run(["ss", "-Ht", "state", "syn-sent"]).stdout, "a call")
        self.cut_off(self.far[1:])
        self.ranks[0].expect("lost 2")
        self.heal_and_assert_sides_are_whole()

    def heal_amid_verdicts(self, near_timeout, far_timeout, first_to_hear):
        self.start_ranks(near_timeout, far_timeout, hosts=8, ranks_each=3)
        self.cut_off(self.far)
        self.ranks[first_to_hear].expect("lost")
        self.heal_and_assert_sides_are_whole()

    def test_in_a_deeper_tree_after_the_first_verdict_of_the_roots_side(self):
        self.heal_amid_verdicts("3s", "19s", 0)

    def test_in_a_deeper_tree_after_the_first_verdict_of_the_other_side(self):
        self.heal_amid_verdicts("19s", "3s", -1)

    def test_in_a_deeper_tree_after_verdicts_on_both_sides(self):
        self.heal_amid_verdicts("3s", "3s", -1)
