"""tools/fabric-report, as its user runs it, on two hosts of the lab."""

import os
import sys
import unittest
from pathlib import Path

from lab import Lab

TOOL = Path(__file__).resolve().parents[2] / "tools/fabric-report"


class FabricReport(unittest.TestCase):
    def setUp(self):
        self.lab = self.enterContext(Lab())
        self.first, self.second = self.lab.add_cluster(2, sshd=True)

    def run_tool(self, provider, *options):
        report = Path(self.lab.folder, "report.txt")
        result = self.first.run([sys.executable, TOOL, "node1", "node2", provider, "--small",
                                 "--build", os.environ["BUILD_DIR"], "--output", report, *options],
                                check=False, timeout=3000)
        return result.returncode, report.read_text()

    def test_the_report_has_both_hosts_the_benchmarks_and_the_suite(self):
        status, report = self.run_tool("tcp", "--topic", "signals", "--topic", "children")
        self.assertEqual(status, 0, report)
        self.assertRegex(report, r"(?s)==== hosts ====.*\bnode2 \d+\.\d+")
        self.assertRegex(report, r"ok +benchmark put_bw 1M alloc")
        self.assertRegex(report, r"ok +conformance signals +\d+ passed\n")
        self.assertRegex(report, r"ok +conformance children .*\d+ skipped\n")

    def test_the_suites_traffic_crosses_between_the_hosts(self):
        def received():
            path = "/sys/class/net/eth0/statistics/rx_bytes"
            return int(self.second.run(["cat", path]).stdout)

        build = Path(os.environ["BUILD_DIR"])
        self.first.run([build / "bin/pprun", "-n", "2", "-H", "node1,node2",
                        build / "tests/bin/conformance", "tcp+hosts", "sizes",
                        "large_sizes_arrive_as_a_chunk"])
        self.assertGreater(received(), 10 << 20)

    def test_a_provider_that_the_hosts_lack_gives_a_report_that_says_why(self):
        status, report = self.run_tool("ofi:pigeon")
        self.assertEqual(status, 1)
        self.assertRegex(report, r"(?s)FAILED +rails.*pigeon")
        self.assertNotIn("conformance", report)
