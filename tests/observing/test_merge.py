"""pprun --merge-trace, on the files of real jobs whose clocks are then set wrong."""

import re
import shutil

from .support import ObservingTest, Trace


class Merging(ObservingTest):
    def path(self, rank):
        return self.folder / f"trace/rank-{rank}.json"

    def move_to_host(self, rank, seconds, rate=1.0):
        """One whose wall clock is off by so much, and whose own clock runs at that rate."""
        text = self.path(rank).read_text()
        first = float(re.search(r'"ts":([\d.]+)', text)[1])
        text = re.sub(r'(?<="ts":)[\d.]+',
                      lambda old: f"{first + (float(old[0]) - first) * rate:.3f}", text)
        text = re.sub(r'(?<="wall_clock":")\d+',
                      lambda old: str(int(old[0]) + seconds * 10**9), text)
        self.path(rank).write_text(text.replace('"host":"', f'"host":"{rank}.'))

    def flights(self):
        trace = self.merged()
        self.assert_arrows_are_right(trace)
        self.assertEqual(trace.slices[0].time, 0)
        return {(start.rank, index): end.time - start.time for index, (start, end) in enumerate(
            sorted(((start, end) for start, end in trace.arrows if start.category == "send"),
                   key=lambda arrow: (arrow[0].rank, arrow[0].time)))}

    def test_hosts_whose_clocks_are_hours_apart_agree_to_within_a_flight(self):
        self.observe("mixed", ranks=3, trace="trace")
        true, arrows = self.flights(), self.merged().arrows
        self.move_to_host(0, -7200)
        self.move_to_host(2, 3600)
        aligned = self.flights()
        for rank in range(3):
            last = max(key for key in true if key[0] == rank)
            sent = max(start.time for start, _ in arrows
                       if (start.rank, start.category) == (rank, "send"))
            # Rank 2's clock is ahead, so a rank lags by at most the fastest flight from there.
            lag = 0 if rank == 2 else min(end.time - start.time for start, end in arrows
                                          if (start.rank, end.rank) == (2, rank)
                                          and end.time <= sent)
            self.assertLessEqual(aligned[last], true[last] + lag + 1)

    def test_arrows_point_forward_between_clocks_that_drift(self):
        self.observe("mixed", ranks=3, trace="trace")
        self.move_to_host(1, 0, rate=0.8)
        self.move_to_host(2, 0, rate=1.3)
        self.assertGreater(len(self.flights()), 600)

    def test_files_of_different_runs_still_merge(self):
        self.observe("mixed", trace="earlier")
        self.observe("send=50x8", "mixed", trace="trace")
        shutil.copy(self.folder / "earlier/rank-1.json", self.path(1))
        self.move_to_host(1, 0)
        self.assertEqual(sorted(self.merged().processes), [0, 1])

    def test_half_a_line_at_the_end_is_dropped(self):
        self.observe("send=5x8", ranks=1, trace="trace")
        text = self.path(0).read_bytes()
        for extra in (5, 45, 70):
            self.path(0).write_bytes(text[:text.rindex(b',{"ph":"f"') + extra])
            self.assertEqual(len(self.merged().arrows), 4)

    def test_an_earlier_jobs_files_and_missing_ones_are_named(self):
        self.observe(ranks=4, trace="trace")
        self.observe(ranks=3, trace="trace")
        self.path(1).unlink()
        result = self.pprun("--merge-trace", "trace")
        self.assertEqual(sorted(Trace(result.stdout).processes), [0, 2])
        self.assertRegex(result.stderr, b"leaving out 1 of the files.*\n.*only 2 of the 3 ranks")

    def test_bad_input_is_refused_with_the_reason(self):
        self.assertIn("cannot read trace: No such file",
                      self.error("--merge-trace=trace", status=1))
        (self.folder / "trace").mkdir()
        self.assertIn("trace has no rank-N.json", self.error("--merge-trace=trace", status=1))
        for text in ("", "[]\n", '{"traceEvents":[\n{"ph":"M"}\n'):
            self.path(0).write_text(text)
            self.assertIn("rank-0.json is not a trace", self.error("--merge-trace=trace", status=1))
        self.assertIn("'true' cannot follow", self.error("--merge-trace", "trace", "true"))

    def test_a_failed_write_is_a_failure(self):
        self.observe(trace="trace")
        with open("/dev/full", "wb") as full:
            self.assertIn("No space left", self.error("--merge-trace=trace", stdout=full, status=1))
