"""PP_TRACE, in real jobs."""

import os
import re
import subprocess
from collections import Counter
from contextlib import suppress

from lab import require_root, wait_until

from .support import CONFORMANCE, STUCK, ObservingTest, Trace, stats_of


class Tracing(ObservingTest):
    def own_file(self, rank):
        return Trace((self.folder / f"trace/rank-{rank}.json").read_bytes())

    def test_every_kind_of_parcel_has_an_arrow_from_its_send_to_its_handler(self):
        for ranks, settings in [(1, {}), (3, {"lanes": 2}), (2, {"provider": "tcp"}),
                                (2, {"progress_threads": 1, "lanes": 2})]:
            with self.subTest(ranks=ranks, **settings):
                folder = f"new/{ranks}{len(settings)}"
                self.observe("mixed", ranks=ranks, trace=folder, **settings)
                trace = self.merged(folder)
                self.assert_arrows_are_right(trace)
                self.assertEqual(sorted(trace.processes), list(range(ranks)))
                rounds = 5 * ranks * settings.get("lanes", 1)
                ends = Counter(end.name for start, end in trace.arrows if end.category != "letter")
                self.assertEqual({name: count / rounds for name, count in ends.items()},
                                 {"plain": 18, "unordered": 9, "drop declined": 3, "echo": 5,
                                  "on_reply echo": 5, "ignored": 1, "on_reply ignored": 1,
                                  "kept": 1})
                self.assertEqual(trace.names("handler").count("on_reply kept"), rounds)
                self.assertEqual({end.args.get("status") for _, end in trace.arrows},
                                 {None, "refused by the destination"})
                self.assertIn("pp_quiesce", trace.names("wait"))
                self.assertEqual(set(trace.names("letter")),
                                 {"send letter", "letter"} if ranks > 1 else set())

    def conform(self, *test):
        """Runs a test of the conformance suite with a trace, which must not fail it."""
        env = os.environ | {"PP_TRACE": str(self.folder / "trace")}
        result = subprocess.run([CONFORMANCE, *test], env=env, capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return self.merged()

    def test_arrows_stay_right_when_frames_are_retransmitted(self):
        trace = self.conform("tcp+small", "breaks", "nothing_is_lost*")
        self.assert_arrows_are_right(trace)
        self.assertGreater(len(trace.names("handler")), 100)

    def test_arrows_stay_right_when_threads_share_a_lane(self):
        trace = self.conform("shm+small", "threads", "callbacks_send*")
        self.assert_arrows_are_right(trace)
        self.assertGreater(len(trace.names("handler")), 100)

    def test_any_name_gives_valid_json(self):
        names = [b'"', b"\\", b"a\\u0041\\", b"\n\t\r\x01\x1f\x7f", b'"}\n],"ts":1.000,"id":"0x1"',
                 "é€😀\u2028".encode(), b"%s%n", b"\xff\xfe", b"\xc0\x80", b"\xed\xa0\x80",
                 b"\xf4\x90\x80\x80", b"cut\xe2", b"\x01" * 65535, b"\xff" * 65535]
        self.observe(*(b"name=" + name for name in names), trace="trace")
        expected = [re.sub("[\udc80-\udcff]", "\ufffd", name.decode(errors="surrogateescape"))
                    for name in names]
        self.assertEqual(self.own_file(1).names("handler"), expected)
        trace = self.merged()
        self.assertEqual(trace.names("handler", rank=0), expected)
        self.assert_arrows_are_right(trace)

    def test_a_rank_may_be_traced_alone(self):
        script = '[ $PP_RANK = 0 ] || export PP_TRACE=trace; "$@"'
        self.observe("mixed", through=["sh", "-c", script, "-"])
        self.assertEqual(os.listdir(self.folder / "trace"), ["rank-1.json"])
        self.assertEqual(self.own_file(1).names("handler").count("plain"), 5 * 18)

    def test_memory_does_not_grow_with_the_trace(self):
        output, _ = self.observe("send=2000x8", "memory", "send=40000x8", "memory", ranks=1,
                                 trace="trace")
        before, after = map(int, output.split())
        size = (self.folder / "trace/rank-0.json").stat().st_size
        self.assertGreater(size, 16 << 20)
        self.assertLess((after - before) << 10, size / 4)

    def test_a_rank_that_dies_leaves_the_handler_that_it_was_in(self):
        for step, status in [("kill", 137), ("abort", 7)]:
            with self.subTest(step):
                self.observe("send=3x8", step, trace="trace", status=status, ranks=1)
                trace = self.own_file(0)
                self.assertEqual(trace.names("handler")[:3], ["plain"] * 3)
                self.assertEqual(trace.names("send")[-1], "send fatal")
                # SIGKILL may take the last millisecond with it.
                if step == "abort":
                    self.assertEqual(trace.open[-1].name, "fatal")

    def test_a_rank_that_waits_writes_what_it_holds(self):
        job = self.start("-n2", STUCK, "outside", "barrier", env={"PP_TRACE": "trace"})

        def shows_the_wait():
            # The file may be missing yet, or in the middle of a write.
            with suppress(FileNotFoundError, ValueError):
                return [each.name for each in self.own_file(1).open] == ["pp_barrier"]

        wait_until(shows_the_wait, "an open slice for pp_barrier")
        job.terminate()
        self.finish(job, 143)

    def test_on_and_off_are_not_taken_for_folders(self):
        for word in ("off", "0", ""):
            self.observe(ranks=1, trace=word)
        output, _ = self.observe(ranks=1, trace="on", status=1)
        self.assertIn("is 'on', but must be off or a folder", output)
        self.assertEqual(os.listdir(self.folder), [])

    def test_a_folder_that_takes_no_file_fails_pp_open(self):
        self.write("file", "")
        for folder, reason in [("file", "Not a directory"), ("file/below", "Not a directory"),
                               ("/proc", "No such file"), ("x" * 5000, "File name too long")]:
            output, _ = self.observe(ranks=1, trace=folder, status=1)
            self.assertRegex(output, "^failed: invalid setting: trace \\(PP_TRACE\\) is "
                                     f"'{folder[:300]}', where no file can be made: {reason}")

    def assert_warns_once_and_goes_on(self, script, reason):
        output, errors = self.observe("send=5000x8", ranks=1, trace="trace", stats="on",
                                      through=["unshare", "-m", "sh", "-c", script, "-"])
        self.assertEqual(re.findall("warn: (.*)", errors),
                         [f"the trace ends here, because trace/rank-0.json cannot grow: {reason}"])
        self.assertEqual(stats_of(errors)[0]["parcels_handled"], 5000)
        self.assertIn("send plain", Trace(output.encode()).names("send"))

    def test_a_full_disk_is_one_warning_and_leaves_a_valid_file(self):
        require_root()
        (self.folder / "trace").mkdir()
        then = '"$@" && cat trace/rank-0.json'
        self.assert_warns_once_and_goes_on(f"mount -t tmpfs -o size=200k none trace && {then}",
                                           "No space left on device")
        self.assert_warns_once_and_goes_on(f"ulimit -f 400 && {then}", "File too large")
