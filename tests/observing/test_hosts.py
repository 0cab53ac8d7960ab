"""The log, the stats, a trace and a timeout, for a job on several hosts."""

import re

from pprun.cluster import LabTest

from .support import OBSERVED, STUCK, ObservingTest, stats_of


class Hosts(LabTest, ObservingTest):
    def setUp(self):
        super().setUp()
        self.nodes = self.lab.add_cluster(3, sshd=True)
        self.login = self.nodes[0]
        self.folder = self.lab.folder

    def test_rails_are_explained_and_counted_and_arrows_cross_between_clocks(self):
        for number, node in enumerate(self.nodes[:2], 1):
            node.add_interface("eth1", f"10.2.0.{number}/24", network="second")
            node.add_interface("eth2", f"10.3.0.{number}/24", network="third")
        other_clock = ["unshare", "--time", "--fork", "--monotonic", "100000"]
        said = self.error("-H", "node1,node2", "-n1", OBSERVED, "mixed", ":", "-n1", *other_clock,
                          OBSERVED, "mixed", status=0,
                          env={"PP_LOG": "info", "PP_STATS": "on", "PP_TRACE": "trace",
                               "PP_DEVICES": "^eth2", "PP_DISABLE_VERBS": "on"})
        for line in ["eth2 is not used, because ",
                     "lane 0 reaches rank 1 by tcp (eth0 to eth0, eth1 to eth1), because it is on "
                     "another host, or in a container that shm cannot enter, and this rank cannot "
                     "use verbs (it has disable_verbs=on)",
                     "lane 0 sends its frames for rank 1 on eth"]:
            self.assertIn(f"parcelport[0]: info: {line}", said)
        stats = stats_of(said)[0]
        self.assertGreater(min(stats["rma_bytes:eth0"], stats["rma_bytes:eth1"]), 0)
        self.assertEqual(stats["frame_bytes:eth0"] + stats["frame_bytes:eth1"],
                         stats["frame_bytes"])
        trace = self.merged()
        self.assertEqual(trace.processes, {0: "rank 0 on node1", 1: "rank 1 on node2"})
        self.assert_arrows_are_right(trace)
        self.assertLess(trace.slices[-1].time, 10_000 * 10**6)

    def test_a_timeout_hears_every_host(self):
        either = ["rank 0 on node1 waits in pp_barrier for rank 1",
                  "rank 1 on node2 is outside the library, or in a callback"]
        self.assert_stuck(
            (["-H", "node1,node2", "-x", "PP_PROVIDER=tcp", STUCK, "barrier", "outside"],
             [f"(?=(?s:.*){re.escape(either[0])})(?=(?s:.*){re.escape(either[1])}).*", ".*"]),
            (["-H", "node2,node3", STUCK, "wait", "exit"],
             ["every rank on node3 has ended", "rank 0 on node2 waits in pp_start for rank 1"]))
