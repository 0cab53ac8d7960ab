"""PP_STATS, and the list of counters."""

import re
from pathlib import Path

from .support import ObservingTest, stats_of

HEADER = Path(__file__).resolve().parents[2] / "include/parcelport/inspect.h"


class Counters(ObservingTest):
    def stats(self, *steps, **settings):
        stats = stats_of(self.observe(*steps, stats="on", log="off", **settings)[1])
        self.assertEqual(sorted(stats), [0, 1])
        return stats

    def test_nothing_is_printed_unasked(self):
        self.assertEqual(self.observe("send=1x8"), ("", ""))

    def test_parcels_are_counted_by_path_and_bytes_by_rail(self):
        for provider in ("shm", "tcp"):
            stats = self.stats("send=7x8", "send=5x10000", "send=3x1000000", provider=provider,
                               rendezvous_threshold="64K")
            for rank in stats.values():
                self.assertEqual((rank["parcels_sent"], rank["parcels_handled"]), (15, 15))
                self.assertEqual([rank["inline_sent"] - rank["letters_sent"], rank["pushed_sent"],
                                  rank["rendezvous_sent"]], [7, 5, 3])
                self.assertEqual(rank[f"frame_bytes:{provider}"], rank["frame_bytes"])
                self.assertIn(rank["frame_bytes"], range(50000, 60000))
                self.assertLess(rank["frame_bytes"], rank["frame_capacity"])
                self.assertGreaterEqual(rank[f"rma_bytes:{provider}"], 3000000)
                self.assertEqual((rank["rma_bytes:self"], rank["failovers"]), (0, 0))

    def test_frames_are_full_in_a_stream_and_nearly_empty_without_coalescing(self):
        self.assertGreater(self.stats("send=200000x8")[0]["frame_fill"], 30)
        self.assertLess(self.stats("send=2000x8", coalesce="off")[0]["frame_fill"], 2)

    def test_a_small_window_shows_as_credit_stalls(self):
        stalls = [self.stats("send=1x400000", credit_window=window,
                             rendezvous_threshold="1M")[0]["credit_stalls"]
                  for window in ("4K", "4M")]
        self.assertGreater(stalls[0], stalls[1])

    def test_the_list_the_stats_and_the_header_have_the_same_counters(self):
        output, errors = self.observe("send=3x8", "counters", stats="on")
        listed = dict(re.findall(r"^0 (\S+)=(\d+)$", output, re.M))
        self.assertEqual(listed["parcels_sent"], "3")
        self.assertEqual(list(listed),
                         [name for name in stats_of(errors)[0] if name != "frame_fill"])
        comment = HEADER.read_text().partition("pp_status pp_counter(")[0]
        documented = re.findall(r"^ \*   (\S+)  ", comment, re.M)
        self.assertCountEqual(listed, {name.replace("RAIL", rail)
                                       for name in documented for rail in ("self", "shm")})
