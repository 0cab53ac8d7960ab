"""An abort ends every rank with its code, with no launcher to help. Nothing else does."""

import signal
import socket

from .support import SEND_TO_ALL, JOINER, TIMEOUT, PPRUN, JobTest, by_hand


class Abort(JobTest):
    def start_waiting(self, size, aborter):
        ranks = self.start_job(size, "join", "wait", f"{aborter}:abort=7")
        for rank in ranks:
            rank.expect("waiting")
        return ranks

    def assert_ended(self, ranks):
        """The abort ends the ranks. `finish` would close their stdin, and so let them go on."""
        self.assertEqual([rank.process.wait(60) for rank in ranks], [7] * len(ranks))

    def test_an_abort_ends_ranks_that_compute(self):
        for aborter, code in (0, 7), (11, 0):
            with self.subTest(aborter=aborter):
                ranks = self.start_job(12, "join", f"{aborter}:abort={code}", "compute")
                self.assert_exits(ranks, code)
                self.assertIn("aborting\n", ranks[aborter].output)

    def test_an_abort_ends_ranks_that_are_still_in_start_up(self):
        self.assert_exits(self.start_job(12, "join", "5:abort=7", "gather=8"), 7)

    def test_all_ranks_may_abort_at_once(self):
        self.assert_exits(self.start_job(20, "join", "abort=7"), 7)

    def test_an_abort_bypasses_ranks_that_have_died(self):
        ranks = self.start_waiting(24, aborter=23)
        for rank in ranks[:12]:
            rank.end()
        ranks[23].tell()
        self.assert_ended(ranks[12:])

    def test_an_abort_bypasses_a_stopped_rank_and_ends_it_later(self):
        ranks = self.start_waiting(4, aborter=3)
        ranks[0].process.send_signal(signal.SIGSTOP)
        ranks[3].tell()
        self.assert_ended(ranks[1:])
        ranks[0].process.send_signal(signal.SIGCONT)
        self.assert_ended(ranks[:1])

    def test_a_neighbour_that_exits_leaves_or_is_killed_ends_nobody(self):
        ranks = self.start_job(4, "join", "1:exit=3", "2:leave", "wait", "3:wait")
        for rank in ranks[0], ranks[2], ranks[3]:
            rank.expect("waiting")
        self.assert_exits([ranks[1]], 3)
        self.assert_exits([ranks[2]])
        self.assertIsNone(ranks[0].process.poll())
        ranks[0].end()
        self.assert_exits([ranks[3]])

    def test_pp_abort_by_hand(self):
        root = self.new_root()
        self.assert_exits([self.start([SEND_TO_ALL, "abort", "9"], by_hand(rank, 3, root))
                           for rank in range(3)], 9)

    def test_ranks_that_communicate_exit_with_its_code_and_see_no_loss(self):
        for _ in range(8):
            root = self.new_root()
            self.assert_exits([self.start([SEND_TO_ALL, "interrupt", "7"],
                                          by_hand(rank, 20, root, PP_PROVIDER="shm"))
                               for rank in range(20)], 7)

    def test_pprun_is_told_of_each_ranks_first_loss(self):
        pprun = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        pprun.bind("")
        root, name = self.new_root(), pprun.getsockname()[1:].decode()
        ranks = [self.start([SEND_TO_ALL, "quit", "3"],
                            by_hand(rank, 2, root, PP_LAUNCH_SOCKET=name))
                 for rank in range(2)]
        pprun.settimeout(TIMEOUT)
        while (datagram := pprun.recv(100)) == b"failure?":
            continue
        self.assertEqual(datagram, b"lost 0 1")
        self.assert_fail(ranks[:1], "rank 1 is lost")
        pprun.setblocking(False)
        self.assertRaises(BlockingIOError, pprun.recv, 100)

    def test_pp_abort_under_pprun(self):
        for code in 9, 0:
            self.assert_exits([self.start([PPRUN, "-n", "3", SEND_TO_ALL, "abort", str(code)])],
                              code)

    def test_under_pprun_it_works_before_any_start(self):
        job = self.start([PPRUN, "-n", "1", JOINER, "abort=0", ":", "-n", "2", JOINER, "compute"])
        self.assert_exits([job])

    def test_a_job_of_one_exits_with_the_code(self):
        self.assert_exits([self.start([SEND_TO_ALL, "abort", "9"])], 9)
