"""Ranks that are started by hand or by pprun find each other, or say who is missing."""

import os
import signal
from pathlib import Path

from .support import SEND_TO_ALL, JOINER, PPRUN, JobTest, by_hand, file_limit


class Joining(JobTest):
    def test_with_no_launcher_the_job_is_one_process_with_no_socket_and_no_file(self):
        rank = self.start([JOINER, "join", "sockets"])
        self.assert_one_job([rank])
        self.assertIn("sockets 0\n", rank.output)
        self.assertEqual(rank.errors, "")
        self.assertEqual(list(self.home.iterdir()), [])

    def test_records_of_any_size_reach_everyone_in_trees_of_any_shape(self):
        for size in 2, 9, 10, 20:
            with self.subTest(size=size):
                self.assert_one_job(self.start_job(size, "join", "gather=0", "gather=1",
                                                   "gather=100000", ranks=range(size)[::-1]))

    def test_nothing_leaks_over_200_joins_at_each_ranks_own_pace(self):
        job = self.start([PPRUN, "-n", "4", JOINER, "cycle=200"])
        self.assert_exits([job])
        self.assertEqual(job.output, "cycled 200\n" * 4)

    def test_ranks_past_the_roots_own_children_can_join_again_too(self):
        self.assert_exits(self.start_job(12, "cycle=20"))

    def test_several_jobs_live_in_one_process(self):
        ranks = self.start_job(3, "join", "join", "join", "leave", "join", "gather=8")
        self.assert_exits(ranks)
        self.assertEqual(len({line.split()[-1] for line in ranks[1].output.splitlines()}), 4)

    def test_a_signal_every_millisecond_changes_nothing(self):
        self.assert_one_job(self.start_job(12, "storm", "join", "gather=100000"))

    def test_the_one_thread_blocks_every_signal(self):
        ranks = self.start_job(2, "join", "wait")
        ranks[0].expect("waiting")
        [status] = [(task / "status").read_text()
                    for task in Path(f"/proc/{ranks[0].process.pid}/task").iterdir()
                    if (task / "comm").read_text() == "pp-lifelines\n"]
        blocked = int(status.split("SigBlk:")[1].split()[0], 16)
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGALRM, signal.SIGCHLD:
            self.assertTrue(blocked >> number - 1 & 1, number)


class MissingRanks(JobTest):
    def test_every_waiting_rank_names_those_that_never_arrive(self):
        root, absent = self.new_root(), {2, 5, 6, 7, 8}
        ranks = self.start_job(18, "wait", "join", root=root, PP_BOOTSTRAP_TIMEOUT="4s",
                               ranks=set(range(18)) - absent)
        for rank in ranks:
            rank.expect("waiting")
        for rank in ranks:
            rank.tell()
        self.assert_fail(ranks, f"ranks 2, 5-8 did not reach {root} within 4s")

    def test_the_rank_with_the_shortest_timeout_still_learns_who_is_missing(self):
        root = self.new_root()
        [patient] = self.start_job(3, "wait", "join", root=root, ranks=[0])
        patient.expect("waiting")
        patient.tell()
        hasty = self.start_job(3, "join", root=root, ranks=[1], PP_BOOTSTRAP_TIMEOUT="2s")
        self.assert_fail([*hasty, patient], "rank 2 did not reach")

    def test_a_missing_rank_0_is_named_with_its_address(self):
        root = self.new_root()
        ranks = self.start_job(3, "join", root=root, ranks=[1, 2], PP_BOOTSTRAP_TIMEOUT="300ms")
        self.assert_fail(ranks, f"rank 0 did not answer at {root} within 300ms")

    def test_a_rank_that_exits_between_rounds_is_named_on_all_the_others(self):
        ranks = self.start_job(12, "join", "7:exit=0", "gather=8")
        self.assert_fail(ranks[:7] + ranks[8:], "rank 7 left during start-up")

    def test_a_rank_that_stalls_between_rounds_is_named_on_all_the_others(self):
        ranks = self.start_job(3, "join", "2:wait", "gather=8", PP_BOOTSTRAP_TIMEOUT="3s")
        self.assert_fail(ranks[:2], "rank 2 did not go on with start-up within 3s")

    def test_ranks_that_disagree_on_a_records_size_all_fail(self):
        ranks = self.start_job(3, "join", "2:gather=9", "gather=8")
        self.assert_fail(ranks, "ranks 0 and 2 disagree")


class Variables(JobTest):
    def test_an_incomplete_set_names_what_it_lacks(self):
        for lacking in "PP_RANK", "PP_SIZE", "PP_ROOT":
            rank = self.start([JOINER, "join"], {**by_hand(1, 2, "localhost:1"), lacking: ""})
            self.assert_fail([rank], f"{lacking} is not set")

    def test_a_bad_root_is_refused_before_any_start(self):
        for root in ("node1", "node1:", ":80", "node1:0", "node1:65536", "node1:80x", "::1:80",
                     "[::1:80", "[::1]", "a:1,,b:2", "tcp://a:1", "a b:1", "x" * 256 + ":1"):
            with self.subTest(root=root):
                self.assert_fail([self.start([JOINER], {"PP_ROOT": root})], "must be host:port")

    def test_roots_as_people_write_them_are_accepted(self):
        for form in "localhost:{}", " 127.0.0.1:{} ", "127.0.0.1:{0}, [::1]:{0}":
            with self.subTest(form=form):
                root = form.format(self.reserve_port())
                self.assert_one_job(self.start_job(2, "join", root=root))


class OpenFiles(JobTest):
    def test_the_soft_limit_is_raised_as_needed(self):
        root = self.new_root()
        self.assert_one_job([self.start([*file_limit(8), JOINER, "join"], by_hand(rank, 12, root))
                             for rank in range(12)])

    def test_a_hard_limit_that_is_too_low_is_named(self):
        root = self.new_root()
        first = self.start([*file_limit(10, 10), JOINER, "join"], by_hand(0, 9, root))
        self.start_job(9, "join", root=root, ranks=range(1, 9))
        self.assert_fail([first], r"the hard limit \(RLIMIT_NOFILE\) is 10")


class FileSizeLimit(JobTest):
    """Exceeding RLIMIT_FSIZE raises SIGXFSZ, and the limit applies to a memfd too."""

    def start_under(self, limit, **more):
        root = self.new_root()
        # Given a folder, ThreadSanitizer writes a file there before main.
        more["TMPDIR"] = str(self.home / "absent")
        return [self.start(["prlimit", f"--fsize={limit}", SEND_TO_ALL],
                           by_hand(rank, 2, root, **more))
                for rank in range(2)]

    def test_rings_shrink_to_fit(self):
        self.assert_one_job(self.start_under(200_000, PP_PROVIDER="shm"))

    def test_one_that_leaves_no_room_for_rings_is_named(self):
        for limit in 1000, 100_000:
            ranks, cause = self.start_under(limit, PP_PROVIDER="shm"), f"FSIZE. is {limit} bytes"
            # The first to make a ring may have ended before the other tries.
            self.assert_fail(ranks, f"{cause}|rank . is lost")
            self.assertRegex("".join(rank.errors for rank in ranks), cause)

    def test_one_that_leaves_no_room_for_the_secret_is_named(self):
        self.assert_fail(self.start_under(0), "secret file .*FSIZE. is 0 bytes")


class SecretFile(JobTest):
    def setUp(self):
        super().setUp()
        self.file = self.home / ".config/parcelport/secret"

    def test_ranks_that_race_to_make_it_agree_and_only_its_owner_can_read_it(self):
        self.assert_one_job(self.start_job(8, "join"))
        self.assertEqual(os.listdir(self.file.parent), ["secret"])
        self.assertEqual(self.file.stat().st_mode & 0o777, 0o600)
        self.assertRegex(self.file.read_text(), r"\A[0-9a-f]{64}\n\Z")

    def test_the_files_text_is_the_same_secret_as_in_the_variable(self):
        self.file.parent.mkdir(parents=True)
        self.file.touch(0o600)
        self.file.write_bytes(b"open sesame\r\n")
        root = self.new_root()
        by_file = self.start_job(2, "join", root=root, ranks=[0])
        by_variable = self.start_job(2, "join", root=root, ranks=[1], PP_SECRET="open sesame")
        self.assert_one_job(by_file + by_variable)

    def test_none_is_made_when_the_variable_is_set(self):
        self.assert_one_job(self.start_job(2, "join", PP_SECRET="s"))
        self.assertEqual(list(self.home.iterdir()), [])

    def test_one_that_others_can_read_or_that_is_empty_is_refused(self):
        self.file.parent.mkdir(parents=True)
        self.file.write_text("\n")
        for mode, reason in (0o644, "chmod 600"), (0o600, "is empty"):
            self.file.chmod(mode)
            self.assert_fail(self.start_job(2, "join"), f"{self.file} .*{reason}")

    def test_a_home_that_cannot_hold_it_suggests_the_variable(self):
        self.assert_fail(self.start_job(2, "join", HOME="/dev/null"), "set PP_SECRET")
