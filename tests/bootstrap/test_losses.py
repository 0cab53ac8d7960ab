"""Every survivor hears once of each rank that dies, whether or not the two ever talked."""

import re
import signal

from .loss_support import LOSS_REPORTER, LossTest
from .support import JOINER, PPRUN, by_hand


class Deaths(LossTest):
    """Rank 0 is at the top of the tree. The others take their positions as they arrive."""

    def start_ranks(self, size, *steps, **more):
        # So that a loss notice that waited for this timeout would never come.
        root, more = self.new_root(), {"PP_PEER_TIMEOUT": "1h", **more}
        return [self.start([LOSS_REPORTER, "barrier", *steps], by_hand(rank, size, root, **more))
                for rank in range(size)]

    def kill_and_hear(self, size, dead, **more):
        ranks = self.start_ranks(size, "wait", f"hear={len(dead)}", **more)
        self.await_all(ranks)
        # Stopped first, so that none of them reports the loss of another.
        for number in signal.SIGSTOP, signal.SIGKILL:
            for rank in dead:
                ranks[rank].process.send_signal(number)
        survivors = [each for rank, each in enumerate(ranks) if rank not in dead]
        self.assert_lost(survivors, dead)

    def test_the_death_of_any_rank_is_reported(self):
        for dead in 0, 11:
            with self.subTest(dead=dead):
                self.kill_and_hear(12, [dead])

    def test_a_death_is_reported_on_tcp(self):
        self.kill_and_hear(4, [3], PP_PROVIDER="tcp")

    def test_all_but_a_few_ranks_may_die_at_once(self):
        self.kill_and_hear(24, [rank for rank in range(24) if rank not in (5, 17, 23)])

    def test_ranks_may_die_one_after_another(self):
        steps = [step for rank in range(9) for step in (f"{rank}:die", f"hear={rank + 1}")]
        ranks = self.start_ranks(12, "wait", *steps)
        self.await_all(ranks)
        for rank in ranks:
            rank.tell()
        self.assert_lost(ranks[9:], range(9))

    def test_a_child_of_fork_hides_no_death(self):
        ranks = self.start_ranks(12, "7:fork", "wait", "hear=1")
        self.await_all(ranks)
        ranks.pop(7).process.kill()
        self.assert_lost(ranks, [7])

    def test_loss_notices_bypass_a_rank_that_is_stopped(self):
        # Rank 1 has no lifeline but to rank 0, and no link to rank 3. Rank 2 has one, which ends.
        root = self.new_root()
        ranks = [self.start([LOSS_REPORTER, "wait", "hear=1"], by_hand(rank, 4, root))
                 for rank in range(4)]
        self.await_all(ranks)
        ranks[0].process.send_signal(signal.SIGSTOP)
        ranks.pop().end()
        for rank in ranks:
            rank.tell()
        ranks[1].expect("lost 3")
        ranks[0].process.send_signal(signal.SIGCONT)
        self.assert_lost(ranks, [3])

    def test_a_lifeline_that_is_reset_is_made_again(self):
        ranks = self.start_ranks(12, "reset", "barrier", "reset", "wait", "hear=1")
        self.await_all(ranks)
        ranks.pop(4).end()
        self.assert_lost(ranks, [4])

    def test_ranks_that_close_are_not_lost(self):
        self.assert_lost(self.start_ranks(20), [])

    def test_ranks_that_are_closing_go_on_hearing(self):
        ranks = self.start_ranks(12, "send=9", "9:receive=12", "9:wait")
        ranks[9].expect("waiting")
        ranks.pop(9).end()
        self.assert_lost(ranks, [9])

    def test_an_abort_still_ends_the_survivors(self):
        ranks = self.start_ranks(12, "wait", "0:die", "hear=1", "11:abort=7", "hear=12")
        self.await_all(ranks)
        for rank in ranks:
            rank.tell()
        self.assert_exits(ranks[1:], 7)

    def test_under_pprun_the_status_is_the_first_failures(self):
        job = self.start([PPRUN, "--keep-going", "-n", "12", LOSS_REPORTER, "send=0",
                          "0:receive=12", "0:die", "hear=1"])
        self.assert_exits([job], 128 + signal.SIGKILL)
        self.assertEqual(re.findall(r"^lost (\d+)", job.output, re.M), ["0"] * 11)
        self.assertEqual(job.output.count("closed:"), 11)

    def test_a_death_in_the_address_exchange_is_named_on_every_rank(self):
        root = self.new_root()
        quitter = self.start([JOINER, "exchange_only", "exit=3"], by_hand(7, 12, root))
        ranks = [self.start([LOSS_REPORTER], by_hand(rank, 12, root))
                 for rank in range(12) if rank != 7]
        self.assert_exits([quitter], 3)
        self.assert_fail(ranks, "rank 7 ")

    def test_under_pprun_a_death_before_joining_is_named_on_every_rank(self):
        for dead in 0, 2:
            with self.subTest(dead=dead):
                script = f'[ $PP_RANK = {dead} ] && kill -KILL $$; exec "$0"'
                job = self.start([PPRUN, "--keep-going", "-n", "4", "sh", "-c", script,
                                  LOSS_REPORTER])
                self.assert_exits([job], 128 + signal.SIGKILL)
                said = re.findall(rf"loss_reporter: .*rank {dead} on .* was killed", job.errors)
                self.assertEqual(len(said), 3, job.errors)
